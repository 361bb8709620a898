#pragma once

#include <memory>
#include <string>

#include "config/settings.h"
#include "daemon/host/private_cluster.h"
#include "http/worker_pool.h"

namespace prerenderd {

// The PostgreSQL that a node uses: the one at database.url, or a private cluster that it keeps running.
class DatabaseServer {
 public:
  explicit DatabaseServer(Loop& loop) : loop_(loop), thread_(loop, 1, 4) {}

  // Gives the URL of a migrated database, or throws with the cause.
  Task<std::string> open(config::Settings settings);
  // Restarts the private cluster whenever it ends, until the node stops.
  Task<> supervise();
  Task<> close();

 private:
  Loop& loop_;
  WorkerPool thread_;  // the cluster lives only as long as this thread
  std::unique_ptr<PrivateCluster> cluster_;
};

}  // namespace prerenderd
