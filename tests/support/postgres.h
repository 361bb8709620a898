#pragma once

#include <string>

#include "daemon/host/private_cluster.h"
#include "storage/postgres/connection.h"

namespace prerenderd::test {

// The real PostgreSQL that this test program shares. It starts on first use.
PrivateCluster& shared_cluster();

// A database of its own in that cluster.
class Postgres {
 public:
  enum class Schema { migrated, none };
  explicit Postgres(Schema schema = Schema::migrated);

  const std::string& url() const { return url_; }
  const std::string& name() const { return name_; }
  storage::Connection& connection() { return connection_; }
  // The first column of the first row.
  std::int64_t number(const std::string& sql) { return connection_.query(sql)[0].integer(0); }

 private:
  std::string name_;
  std::string url_;
  storage::Connection connection_;
};

}  // namespace prerenderd::test
