#include <fmt/format.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cmd/blocking.h"
#include "cmd/doctor/checks.h"
#include "daemon/host/private_cluster.h"
#include "storage/nodes.h"
#include "storage/postgres/migrate.h"

namespace prerenderd {
namespace {

using enum Finding::Result;

Finding check_notifications(const std::string& url) {
  const std::string channel = "prerenderd_doctor";
  const int stop = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
  const auto stop_after = [stop](timespec wait) {
    const itimerspec once{.it_value = wait};
    timerfd_settime(stop, 0, &once, nullptr);
  };
  bool arrived = false;
  storage::Connection sender(url);
  storage::Connection(url).listen(
      channel, stop,
      [&] {
        storage::notify(sender, channel, "");
        stop_after({.tv_sec = 3});
      },
      [&](const std::string& /*payload*/) {
        arrived = true;
        stop_after({.tv_nsec = 1});
      });
  close(stop);
  if (arrived) return {ok, "they arrive"};
  return {warning, "they do not arrive, so nodes learn of each other's work up to a second late",
          "Point database.url at PostgreSQL itself, or at a pooler in session mode."};
}

// The daemon may be using the real cluster, so a new one shows that its programs work.
DatabaseFindings check_private_cluster(const config::Settings& settings) {
  const TemporaryFolder state;
  PrivateCluster cluster(state.path(), settings.database.programs);
  cluster.start();
  storage::Connection db(cluster.url());
  storage::migrate(db);
  return {{ok, "a private cluster can be created and started"}, check_notifications(cluster.url())};
}

DatabaseFindings check_shared_server(const std::string& url) {
  storage::Connection db(url);
  storage::check_server(db);
  const int version = storage::schema_version(db);
  const int newest = storage::built_in_migrations().back().number;
  if (version < newest && !storage::may_create_tables(db)) {
    return {{failed, "its user may not create tables", "Make that user the owner of the database."},
            {skipped}};
  }
  return {{ok, version == newest
                   ? fmt::format("reachable, with schema version {}", version)
                   : fmt::format("reachable; the daemon will bring its schema from version {} to {}", version,
                                 newest)},
          check_notifications(url)};
}

}  // namespace

DatabaseFindings check_database(const config::Settings& settings) {
  const bool shared = !settings.database.url.empty();
  try {
    return shared ? check_shared_server(settings.database.url.reveal()) : check_private_cluster(settings);
  } catch (const storage::Unsuitable& error) {
    return {{failed, error.what(), "Do that, or point database.url at another database."}, {skipped}};
  } catch (const std::runtime_error& error) {
    return {{failed, error.what(),
             shared ? "Check the host, user and password in database.url, and the server's pg_hba.conf."
                    : "Install PostgreSQL 15 or later (`apt install postgresql`), or set database.url."},
            {skipped}};
  }
}

}  // namespace prerenderd
