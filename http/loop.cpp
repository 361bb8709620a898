#include "http/loop.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <spdlog/spdlog.h>

namespace prerenderd {

namespace asio = boost::asio;

// Lives in the waiting coroutine's frame, and unlinks itself however that ends.
struct Signal::Waiter {
  Waiter(Signal& owner, const asio::any_io_executor& executor, Clock::time_point deadline)
      : signal(&owner), timer(executor, deadline), place(owner.waiters_.insert(owner.waiters_.end(), this)) {}
  Waiter(const Waiter&) = delete;
  ~Waiter() {
    if (signal != nullptr) signal->waiters_.erase(place);
  }

  Signal* signal;  // null once notified
  asio::steady_timer timer;
  std::list<Waiter*>::iterator place;
};

Signal::~Signal() {
  for (Waiter* waiter : waiters_) waiter->signal = nullptr;
}

void Signal::notify() {
  ++generation_;
  for (Waiter* waiter : waiters_) {
    waiter->signal = nullptr;
    waiter->timer.cancel();
  }
  waiters_.clear();
}

Task<bool> Signal::wait(std::uint64_t seen, Clock::time_point deadline) {
  if (seen != generation_) co_return true;
  Waiter waiter(*this, co_await asio::this_coro::executor, deadline);
  boost::system::error_code cancelled;
  co_await waiter.timer.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
  co_return waiter.signal == nullptr;
}

Task<bool> Signal::wait_until(std::function<bool()> done, Clock::time_point deadline) {
  while (!done()) {
    if (!co_await wait(generation_, deadline)) co_return done();
  }
  co_return true;
}

Loop::Loop() : io_(std::make_unique<asio::io_context>(1)) {}
Loop::~Loop() = default;

asio::io_context& Loop::io() {
  return *io_;
}

void Loop::run(Task<> main) {
  std::exception_ptr failure;
  io_->restart();
  asio::co_spawn(*io_, std::move(main), [&](std::exception_ptr error) {
    failure = std::move(error);
    io_->stop();
  });
  io_->run();
  if (failure) std::rethrow_exception(failure);
}

void Loop::post(std::function<void()> work) {
  asio::post(*io_, std::move(work));
}

void Loop::stop() {
  stopping_ = true;
  stopped_.notify();
  for (Signal* signal : hooked_) signal->notify();
}

Loop::StopHook Loop::notify_on_stop(Signal& signal) {
  return {nullptr, [this, place = hooked_.insert(hooked_.end(), &signal)](void*) { hooked_.erase(place); }};
}

Task<bool> Loop::sleep_until(Clock::time_point deadline) {
  if (!stopping_) co_await stopped_.wait(stopped_.generation(), deadline);
  co_return !stopping_;
}

struct TaskGroup::State {
  std::size_t running = 0;
  Signal ended;
};

TaskGroup::TaskGroup(Loop& loop) : loop_(loop), state_(std::make_shared<State>()) {}

void TaskGroup::spawn(std::string_view name, Task<> task) {
  ++state_->running;
  asio::co_spawn(loop_.io(), std::move(task), [state = state_, name](const std::exception_ptr& error) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const std::exception& failure) {
      spdlog::error("{}: {}", name, failure.what());
    }
    --state->running;
    state->ended.notify();
  });
}

std::size_t TaskGroup::size() const {
  return state_->running;
}

Task<bool> TaskGroup::drain_to(std::size_t count, Clock::time_point deadline) {
  return state_->ended.wait_until([state = state_, count] { return state->running <= count; }, deadline);
}

Task<> TaskGroup::join() {
  co_await drain_to(0, Clock::time_point::max());
}

}  // namespace prerenderd
