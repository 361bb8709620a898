#include "daemon/refresher.h"

#include "storage/claims.h"

namespace prerenderd {

Refresher::Refresher(Node& node)
    : node_(node),
      batch_(node, "refreshes", 100'000, 50ms, [this](const auto& jobs) { return store(jobs); }) {}

Task<bool> Refresher::refresh(std::vector<UrlKey> keys) {
  for (UrlKey& key : keys) {
    const TargetId id = key.id;
    if (!batch_.add(id, {std::move(key)})) co_return false;
  }
  co_return co_await batch_.flush(Clock::now() + 10s);
}

Task<> Refresher::store(const Batcher<TargetId, Refresh>::Jobs& jobs) {
  co_await node_.database.run([&](storage::Connection& db) {
    std::vector<UrlKey> keys;
    keys.reserve(jobs.size());
    for (const auto& job : jobs) keys.push_back(job.payload.key);
    storage::refresh_targets(db, keys);
  });
  node_.wakeups.announce(Topic::render);
}

}  // namespace prerenderd
