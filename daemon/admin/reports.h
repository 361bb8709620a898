#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <stop_token>

#include "daemon/node/node.h"
#include "http/server.h"

namespace prerenderd::admin {

// Runs the queries that only read, which may take long on a large site.
//
// They get at most half of the background connections, so that no report can starve work. Callers who ask the
// same thing share the next run of it: never one that has begun, which could miss what they have just done. A
// run whose callers have all left is ended on the server too.
class Reports {
 public:
  using Query = std::function<nlohmann::json(storage::Connection&)>;

  explicit Reports(Node& node) : node_(node), runs_(node.loop) {}

  // `query` must own what it uses, and depend on nothing but the request's target and the settings.
  // Throws storage::Error.
  Task<nlohmann::json> answer(const http::Request& request, Query query);
  int callers() const { return callers_; }
  Task<> join() { return runs_.join(); }

 private:
  struct Run {
    int callers = 0;
    std::stop_source deserted;
    std::optional<nlohmann::json> report;
    std::string failure;
    Signal ended;
  };

  Task<> perform(std::string target, std::shared_ptr<Run> run, Query query);

  Node& node_;
  std::map<std::string, std::shared_ptr<Run>> waiting_;  // by the request's target
  std::set<std::string> running_;
  int callers_ = 0;
  Signal moved_;
  TaskGroup runs_;
};

}  // namespace prerenderd::admin
