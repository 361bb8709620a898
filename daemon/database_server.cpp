#include "daemon/database_server.h"

#include <spdlog/spdlog.h>

#include "storage/nodes.h"
#include "storage/postgres/migrate.h"

namespace prerenderd {
namespace {

// A server that starts along with the daemon, as under Compose, needs a moment.
constexpr Duration kPatience = 30s;

}  // namespace

Task<std::string> DatabaseServer::open(config::Settings settings) {
  if (settings.database.url.empty()) {
    co_return co_await thread_.run([&] {
      cluster_ = std::make_unique<PrivateCluster>(settings.state_dir, settings.database.programs);
      cluster_->start();
      storage::Connection db(cluster_->url());
      storage::migrate(db);
      storage::forget_nodes(db);
      return cluster_->url();
    });
  }

  const std::string& url = settings.database.url.reveal();
  const Instant deadline = Clock::now() + kPatience;
  for (bool first = true;; first = false) {
    std::string cause;
    try {
      co_await thread_.run([&] { storage::Connection(url).open(); });
      break;
    } catch (const storage::Error& error) {
      cause = error.what();
    }
    if (first) spdlog::warn("waiting up to 30 s for the database: {}", cause);
    if (Clock::now() > deadline || !co_await loop_.sleep(500ms)) {
      throw std::runtime_error("cannot reach the database: " + cause);
    }
  }
  co_await thread_.run([&] {
    storage::Connection db(url);
    storage::migrate(db);
  });
  co_return url;
}

Task<> DatabaseServer::supervise() {
  while (cluster_ && co_await loop_.sleep(1s)) {
    if (cluster_->running()) continue;
    spdlog::warn("the private cluster has stopped; starting it again");
    try {
      co_await thread_.run([&] { cluster_->start(); });
    } catch (const std::runtime_error& error) {
      spdlog::error("{}", error.what());
    }
  }
}

Task<> DatabaseServer::close() {
  co_await thread_.run([&] { cluster_.reset(); });
}

}  // namespace prerenderd
