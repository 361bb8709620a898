#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <vector>

#include "http/worker_pool.h"
#include "metrics/catalogue.h"
#include "storage/postgres/connection.h"

namespace prerenderd {

// A few connections, each used from a thread that is not the event loop's.
class Database {
 public:
  Database(Loop& loop, metrics::Catalogue& metrics, std::string_view pool, const std::string& url, int size);

  // Runs `work(connection)`. Throws storage::Error or PoolFull. `work` may refer to the caller's locals.
  template <class Work, class Result = std::invoke_result_t<Work&, storage::Connection&>>
  Task<Result> run(Work work) {
    const Call call(*this);
    co_return co_await threads_.run([&]() -> Result {
      const Borrowed borrowed(*this);
      return work(*borrowed.connection);
    });
  }

  bool busy() const { return threads_.pending() > 0; }

 private:
  struct Call {
    explicit Call(Database& owner);
    Call(const Call&) = delete;
    ~Call();
    Database& owner;
  };
  struct Borrowed {
    explicit Borrowed(Database& owner);
    Borrowed(const Borrowed&) = delete;
    ~Borrowed();
    Database& owner;
    std::unique_ptr<storage::Connection> connection;
  };

  metrics::Gauge& in_use_;
  metrics::Counter& errors_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<storage::Connection>> idle_;
  WorkerPool threads_;
};

}  // namespace prerenderd
