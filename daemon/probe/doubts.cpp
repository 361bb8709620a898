#include "daemon/probe/doubts.h"

#include "scheduler/source/rule_source.h"
#include "scheduler/source/sighting.h"

namespace prerenderd {
namespace {

// Forgetting costs one lookup per page, not a probe.
constexpr std::size_t kMaxRemembered = 200'000;
// A turn and a probe. A database that hangs must not hang the crawler too.
constexpr Duration kPatience = 5s;

}  // namespace

Doubts::Doubts(Node& node, Prober& prober)
    : node_(node), prober_(prober), attempts_(node.loop, "probe", kPatience) {}

std::optional<WallTime> Doubts::tripped_at(const UrlKey& key) const {
  const auto& tripped = node_.membership.tripped_rules();
  if (tripped.empty()) return std::nullopt;
  const Rule* rule = rule_for(node_.settings->probe.rules, key.url);
  const auto found = rule != nullptr ? tripped.find(rule->name) : tripped.end();
  return found != tripped.end() ? std::optional(found->second) : std::nullopt;
}

bool Doubts::in_doubt(const UrlKey& key) const {
  const auto trip = tripped_at(key);
  if (!trip) return false;
  const auto found = confirmed_.find(key.id);
  return found == confirmed_.end() || found->second != *trip;
}

Task<> Doubts::run() {
  co_await node_.loop.sleep_until(Instant::max());
  co_await attempts_.join();
}

Task<bool> Doubts::confirm(UrlKey key) {
  if (node_.loop.stopping()) co_return false;
  co_return co_await attempts_.run(probe_unless_probed(std::move(key)));
}

Task<bool> Doubts::probe_unless_probed(UrlKey key) {
  const auto trip = tripped_at(key);
  auto source = rule_source(node_.settings->probe.rules, key.url);
  if (!trip || !source) co_return true;
  if (!node_.membership.database_up()) co_return false;
  try {
    const auto probed_at = co_await node_.serving.run(
        [&](storage::Connection& db) { return storage::last_probed(db, source->id); });
    if (probed_at < trip &&
        !(co_await prober_.probe_aside(std::move(*source), 2s) && co_await prober_.flush()))
      co_return false;
  } catch (const std::runtime_error&) {
    co_return false;
  }
  if (confirmed_.size() >= kMaxRemembered) confirmed_.clear();
  confirmed_[key.id] = *trip;
  co_return true;
}

}  // namespace prerenderd
