#pragma once

#include <spdlog/spdlog.h>

#include <optional>

#include "daemon/node/node.h"
#include "daemon/node/timed_calls.h"

namespace prerenderd::serve {

// Serving's connections, with a bound on the wait: a database that hangs must not hang crawlers too.
class TimedDatabase {
 public:
  explicit TimedDatabase(Node& node) : node_(node), calls_(node.loop, "serving", kPatience) {}

  // Nothing if the call failed or is overdue. An overdue call runs on, so `work` must own what it uses.
  template <class Work, class Result = std::invoke_result_t<Work&, storage::Connection&>>
  Task<std::optional<Result>> run(Work work) {
    if (calls_.overdue() >= node_.settings->database.serve_connections) co_return std::nullopt;
    co_return co_await calls_.run(perform<Result>(std::move(work)));
  }

  Task<> join() { return calls_.join(); }

 private:
  static constexpr Duration kPatience = 3s;

  template <class Result, class Work>
  Task<std::optional<Result>> perform(Work work) {
    try {
      Result result = co_await node_.serving.run(std::move(work));
      failing_ = false;
      co_return result;
    } catch (const std::exception& error) {
      if (!std::exchange(failing_, true)) spdlog::warn("serving without the database: {}", error.what());
    }
    co_return std::nullopt;
  }

  Node& node_;
  TimedCalls calls_;
  bool failing_ = false;
};

}  // namespace prerenderd::serve
