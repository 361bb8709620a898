#pragma once

#include <spdlog/spdlog.h>

#include <memory>
#include <optional>

#include "daemon/node/node.h"

namespace prerenderd::serve {

// Serving's connections, with a bound on the wait: a database that hangs must not hang crawlers too.
class TimedDatabase {
 public:
  explicit TimedDatabase(Node& node) : node_(node), calls_(node.loop) {}

  // Nothing if the call failed or is overdue. An overdue call runs on, so `work` must own what it uses.
  template <class Work, class Result = std::invoke_result_t<Work&, storage::Connection&>>
  Task<std::optional<Result>> run(Work work) {
    if (overdue_ >= node_.settings->database.serve_connections) co_return std::nullopt;
    const auto call = std::make_shared<Call<Result>>();
    calls_.spawn("serving", perform(std::move(work), call));
    if (!co_await call->ended.wait(0, Clock::now() + kPatience) && call->ended.generation() == 0) {
      call->overdue = true;
      ++overdue_;
    }
    co_return std::move(call->result);
  }

  Task<> join() { return calls_.join(); }

 private:
  static constexpr Duration kPatience = 3s;

  template <class Result>
  struct Call {
    std::optional<Result> result;
    Signal ended;
    bool overdue = false;
  };

  template <class Work, class Result>
  Task<> perform(Work work, std::shared_ptr<Call<Result>> call) {
    try {
      call->result = co_await node_.serving.run(std::move(work));
      failing_ = false;
    } catch (const std::exception& error) {
      if (!std::exchange(failing_, true)) spdlog::warn("serving without the database: {}", error.what());
    }
    if (call->overdue) --overdue_;
    call->ended.notify();
  }

  Node& node_;
  TaskGroup calls_;
  int overdue_ = 0;
  bool failing_ = false;
};

}  // namespace prerenderd::serve
