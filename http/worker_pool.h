#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <type_traits>

#include "http/loop.h"

namespace boost::asio {
class thread_pool;
}

namespace prerenderd {

struct PoolFull : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Runs blocking or heavy work on a few threads and returns to the loop with its result or exception.
class WorkerPool {
 public:
  WorkerPool(Loop& loop, int threads, std::size_t max_pending);
  ~WorkerPool();

  // Throws PoolFull past max_pending. The caller stays suspended, so `work` may refer to its locals.
  template <class Work, class Result = std::invoke_result_t<Work&>>
  Task<Result> run(Work work) {
    if constexpr (std::is_void_v<Result>) {
      co_await execute(std::ref(work));
    } else {
      std::optional<Result> result;
      co_await execute([&] { result.emplace(work()); });
      co_return std::move(*result);
    }
  }

  // Running and queued.
  std::size_t pending() const { return pending_; }

 private:
  Task<> execute(std::function<void()> work);

  Loop& loop_;
  std::unique_ptr<boost::asio::thread_pool> threads_;
  std::size_t max_pending_;
  std::size_t pending_ = 0;
};

}  // namespace prerenderd
