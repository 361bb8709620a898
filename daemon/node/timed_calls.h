#pragma once

#include <memory>
#include <string_view>

#include "http/loop.h"
#include "scheduler/base/time.h"

namespace prerenderd {

// Bounds the wait for calls that cannot be interrupted, such as those to a database that hangs.
class TimedCalls {
 public:
  TimedCalls(Loop& loop, std::string_view name, Duration patience)
      : name_(name), patience_(patience), calls_(loop) {}

  // Result{} if the task is overdue. It then runs on, so it must own what it uses. It must not throw.
  template <class Result>
  Task<Result> run(Task<Result> task) {
    const auto call = std::make_shared<Call<Result>>();
    calls_.spawn(name_, perform(std::move(task), call));
    if (!co_await call->ended.wait(0, Clock::now() + patience_) && call->ended.generation() == 0) {
      call->overdue = true;
      ++overdue_;
    }
    co_return std::move(call->result);
  }

  int overdue() const { return overdue_; }
  Task<> join() { return calls_.join(); }

 private:
  template <class Result>
  struct Call {
    Result result{};
    Signal ended;
    bool overdue = false;
  };

  template <class Result>
  Task<> perform(Task<Result> task, std::shared_ptr<Call<Result>> call) {
    call->result = co_await std::move(task);
    if (call->overdue) --overdue_;
    call->ended.notify();
  }

  std::string_view name_;
  Duration patience_;
  TaskGroup calls_;
  int overdue_ = 0;
};

}  // namespace prerenderd
