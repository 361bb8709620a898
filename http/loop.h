#pragma once

#include <boost/asio/awaitable.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string_view>

namespace boost::asio {
class io_context;
}

namespace prerenderd {

template <class T = void>
using Task = boost::asio::awaitable<T>;
using Clock = std::chrono::steady_clock;

// A generation-counted wake-up. Read generation() before checking for work and pass it to wait():
// a notify() that lands in between is then kept.
class Signal {
 public:
  Signal() = default;
  Signal(const Signal&) = delete;
  Signal& operator=(const Signal&) = delete;
  ~Signal();

  std::uint64_t generation() const { return generation_; }
  void notify();
  // False if the deadline came first.
  Task<bool> wait(std::uint64_t seen, Clock::time_point deadline);
  // Checks `done` now and after each notify(). False if the deadline came first.
  Task<bool> wait_until(std::function<bool()> done, Clock::time_point deadline);

 private:
  struct Waiter;
  std::uint64_t generation_ = 0;
  std::list<Waiter*> waiters_;
};

// The event loop. Everything but post() must be called on its thread.
class Loop {
 public:
  Loop();
  ~Loop();

  boost::asio::io_context& io();
  // Runs until `main` ends, and rethrows what it threw.
  void run(Task<> main);
  void post(std::function<void()> work);

  // Stays true once stop() was called. Roles then take no more work.
  bool stopping() const { return stopping_; }
  void stop();
  // stop() notifies `signal` for as long as the hook is kept.
  using StopHook = std::shared_ptr<void>;
  [[nodiscard]] StopHook notify_on_stop(Signal& signal);
  // False, and early, when stopping.
  Task<bool> sleep_until(Clock::time_point deadline);
  Task<bool> sleep(Clock::duration span) { return sleep_until(Clock::now() + span); }

 private:
  Signal stopped_;
  std::list<Signal*> hooked_;
  std::unique_ptr<boost::asio::io_context> io_;  // its end destroys coroutines that use the above
  bool stopping_ = false;
};

// Owns spawned coroutines: logs what they throw, and lets the owner wait for their end.
class TaskGroup {
 public:
  explicit TaskGroup(Loop& loop);

  // `name` must outlive the task.
  void spawn(std::string_view name, Task<> task);
  std::size_t size() const;
  // False if more than `count` still run at the deadline.
  Task<bool> drain_to(std::size_t count, Clock::time_point deadline);
  // For tasks whose every wait is bounded.
  Task<> join();

 private:
  struct State;
  Loop& loop_;
  std::shared_ptr<State> state_;
};

}  // namespace prerenderd
