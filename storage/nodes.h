#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/postgres/connection.h"

// How nodes share one database: heartbeats, singleton roles, pause, and origins' rate limits.
namespace prerenderd::storage {

struct Heartbeat {
  std::int64_t node_id = 0;
  std::string name;
  std::string roles;
  std::vector<std::string> wanted;  // singleton roles
  Duration lease{};
};

struct ClusterView {
  bool leads_ingest = false;
  bool leads_probe = false;
  bool paused = false;
  int live_nodes = 1;
  bool canary_tripped = false;
  Duration claims_resume_in{};  // while the origin of every site has asked for a pause
};

ClusterView beat(Connection& connection, const Heartbeat& heartbeat);
void leave_cluster(Connection& connection, std::int64_t node_id);
// For a private cluster that has just started: whoever was there is gone.
void forget_nodes(Connection& connection);
void set_paused(Connection& connection, bool paused);
void notify(Connection& connection, const std::string& channel, const std::string& payload);

struct ShareRequest {
  std::string origin;
  int share = 0;
  double rate = 0;
  Seconds length{};
  Duration patience{};
};
// Reserves the next stretch of an origin's share, and gives the time until it begins.
// Reserves nothing if that would be past the request's patience.
std::optional<Seconds> reserve_share(Connection& connection, const ShareRequest& request);
void pause_origin(Connection& connection, const std::string& origin, Duration pause);

}  // namespace prerenderd::storage
