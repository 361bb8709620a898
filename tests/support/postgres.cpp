#include "support/postgres.h"

#include <fmt/format.h>

#include "storage/postgres/migrate.h"
#include "support/program.h"

namespace prerenderd::test {
namespace {

struct Shared {
  Shared() : cluster(folder.path(), "") {
    cluster.start();
    storage::Connection(cluster.url()).query("CREATE DATABASE migrated STRATEGY wal_log");
    storage::Connection migrated(cluster.url() + " dbname=migrated");
    storage::migrate(migrated);
  }
  Scratch folder;
  PrivateCluster cluster;
};

std::string fresh_name() {
  static int made = 0;
  return fmt::format("test_{}", ++made);
}

}  // namespace

PrivateCluster& shared_cluster() {
  static Shared shared;
  return shared.cluster;
}

Postgres::Postgres(Schema schema)
    : name_(fresh_name()), url_(shared_cluster().url() + " dbname=" + name_), connection_(url_) {
  storage::Connection(shared_cluster().url())
      .query(fmt::format("CREATE DATABASE {} TEMPLATE {}", name_,
                         schema == Schema::migrated ? "migrated" : "template0"));
}

}  // namespace prerenderd::test
