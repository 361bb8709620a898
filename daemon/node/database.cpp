#include "daemon/node/database.h"

namespace prerenderd {
namespace {

// Admission and the batches keep real queues far shorter.
constexpr std::size_t kMaxPending = 4096;

}  // namespace

Database::Database(Loop& loop, metrics::Catalogue& metrics, std::string_view pool, const std::string& url,
                   int size)
    : in_use_(metrics.database_pool_in_use(pool)),
      errors_(metrics.database_errors),
      threads_(loop, size, kMaxPending) {
  metrics.database_pool_size(pool).Increment(size);
  for (int i = 0; i < size; ++i) idle_.push_back(std::make_unique<storage::Connection>(url));
}

Database::Call::Call(Database& owner) : owner(owner) {
  owner.in_use_.Increment();
}

Database::Call::~Call() {
  owner.in_use_.Decrement();
  if (std::uncaught_exceptions() > 0) owner.errors_.Increment();
}

// There are as many connections as threads, so one is always idle.
Database::Borrowed::Borrowed(Database& owner) : owner(owner) {
  const std::scoped_lock lock(owner.mutex_);
  connection = std::move(owner.idle_.back());
  owner.idle_.pop_back();
}

Database::Borrowed::~Borrowed() {
  const std::scoped_lock lock(owner.mutex_);
  owner.idle_.push_back(std::move(connection));
}

}  // namespace prerenderd
