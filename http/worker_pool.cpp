#include "http/worker_pool.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace prerenderd {

WorkerPool::WorkerPool(Loop& loop, int threads, std::size_t max_pending)
    : loop_(loop), threads_(std::make_unique<boost::asio::thread_pool>(threads)), max_pending_(max_pending) {}

WorkerPool::~WorkerPool() = default;

Task<> WorkerPool::execute(std::function<void()> work) {
  if (pending_ >= max_pending_) throw PoolFull("too much work is waiting for a thread");
  ++pending_;
  Signal done;
  std::exception_ptr failure;
  boost::asio::post(*threads_, [&] {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    loop_.post([&done] { done.notify(); });
  });
  co_await done.wait(0, Clock::time_point::max());
  --pending_;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace prerenderd
