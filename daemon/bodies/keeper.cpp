#include "daemon/bodies/keeper.h"

#include <spdlog/spdlog.h>

#include "storage/bodies.h"

namespace prerenderd {
namespace {

constexpr Duration kLookAtSettings = 1s;
constexpr Duration kRound = 1min;
constexpr Duration kSoon = 5s;
constexpr Duration kPatience = 10s;
// After a pass that moved nothing, the next only finds stragglers, and gets a small share of the time.
constexpr int kRestPerPass = 200;
// A pass may have been slow only because a former store was down, and the move goes on when that is back.
constexpr Duration kLongestUnfinishedRest = 5min;

}  // namespace

bool Keeper::goes_on() const {
  return node_.membership.leads(Singleton::ingest) && node_.settings->object_store() == store_;
}

Task<> Keeper::run() {
  do {
    if (!goes_on()) {
      next_round_ = next_pass_ = {};
      said_ = Said::nothing;
    }
    store_ = node_.settings->object_store();
    if (!goes_on() || Clock::now() < next_round_) continue;
    next_round_ = Clock::now() + kSoon;
    try {
      co_await round();
    } catch (const std::runtime_error& error) {
      if (node_.membership.database_up()) spdlog::warn("keeping the bodies: {}", error.what());
    }
  } while (co_await node_.loop.sleep(kLookAtSettings));
}

Task<> Keeper::round() {
  bool settled = true;
  if (co_await node_.database.run([&](storage::Connection& db) { return storage::has_stores(db, store_); })) {
    if (Clock::now() >= next_pass_) settled = co_await move_all();
    co_await delete_unused();
  }
  next_round_ = Clock::now() + (settled ? kRound : kSoon);
}

Task<bool> Keeper::move_all() {
  const std::string place = store_ ? "s3://" + store_->location : "PostgreSQL";
  const Instant began = Clock::now();
  std::size_t moved = 0;
  bool whole = true;
  std::optional<std::string> position;
  do {
    storage::Misplaced found = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::find_misplaced(db, store_, position); });
    position = found.next;
    std::vector<Body*> bodies;
    bodies.reserve(found.bodies.size());
    for (auto& one : found.bodies) bodies.push_back(&one.body);
    // A former store that is gone for good must not hold up the bodies of another.
    whole = co_await node_.bodies.read_all(bodies, Bodies::FormerStore::wait_for) && whole;
    std::erase_if(bodies, [](const Body* body) { return body->gzip.empty(); });
    for (Body* body : bodies) body->object.reset();
    if (store_ && !co_await node_.bodies.write_all(*store_, bodies, Clock::now() + kPatience))
      co_return false;

    std::vector<storage::SnapshotBody> ready;
    for (auto& [target, device, etag, body] : found.bodies) {
      if (!body.gzip.empty()) ready.push_back({target, device, etag, &body});
    }
    if (ready.empty()) continue;
    if (std::exchange(said_, Said::moving) != Said::moving)
      spdlog::info("moving the bodies of snapshots to {}", place);
    const std::size_t placed = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::place_bodies(db, ready); });
    node_.metrics.bodies_moved.Increment(static_cast<double>(placed));
    moved += placed;
  } while (position && goes_on());
  if (position) co_return false;
  // Only a pass that finds nothing shows that all are in place, since rows move within the table too.
  if (moved > 0) co_return false;
  if (whole && std::exchange(said_, Said::settled) != Said::settled)
    spdlog::info("all bodies are in {}", place);
  const Clock::duration rest = kRestPerPass * (Clock::now() - began);
  next_pass_ = Clock::now() + (whole ? rest : std::min<Clock::duration>(rest, kLongestUnfinishedRest));
  co_return whole;
}

Task<> Keeper::delete_unused() {
  const Duration kept = node_.settings->snapshots.keep_unused;
  for (bool more = true; more && goes_on();) {
    const auto condemned = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::condemn_objects(db, store_, kept); });
    const auto gone = co_await node_.bodies.delete_all(condemned.objects);
    if (!gone.empty())
      co_await node_.database.run([&](storage::Connection& db) { storage::forget_objects(db, gone, kept); });
    more = condemned.more && gone.size() == condemned.objects.size();
  }
}

}  // namespace prerenderd
