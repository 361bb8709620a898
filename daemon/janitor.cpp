#include "daemon/janitor.h"

#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include "storage/incidents.h"
#include "storage/invalidations.h"
#include "storage/janitor.h"
#include "storage/reports.h"

namespace prerenderd {
namespace {

constexpr Duration kRound = 30s;
constexpr Duration kPruneEvery = 5min;

}  // namespace

Task<> Janitor::run() {
  Duration wait{};
  while (co_await node_.loop.sleep(wait)) {
    try {
      co_await count();
      co_await tidy();
    } catch (const std::runtime_error& error) {
      if (node_.membership.database_up()) spdlog::warn("housekeeping: {}", error.what());
    }
    // Soon after the start, when the counts move most, and sooner still if things expire quickly.
    const auto& settings = *node_.settings;
    wait = std::min({std::max<Duration>(2 * wait, 1s), kRound, settings.serve.discovered.expire_after,
                     settings.render.retire_after});
  }
}

Task<> Janitor::count() {
  const auto counts =
      co_await node_.database.run([](storage::Connection& db) { return storage::take_census(db, 1s); });
  auto& metrics = node_.metrics;
  for (const char* state : {"all", "listed", "rendered", "verified", "outdated", "failing", "held"}) {
    metrics.targets(state).Set(counts["targets"].at(state).get<double>());
  }
  for (const std::string stage : {"trigger", "render"}) {
    metrics.backlog(stage).Set(counts["backlog"][stage].get<double>());
    metrics.backlog_oldest_seconds(stage).Set(counts["backlog"][stage + "_oldest_seconds"].get<double>());
  }
  metrics.incidents.Set(counts["open_incidents"].get<double>());
  metrics.sources.Set(counts["sources"].get<double>());
}

Task<> Janitor::tidy() {
  const auto settings = node_.settings;
  while (!node_.loop.stopping()) {
    const auto retired = co_await node_.database.run([&](storage::Connection& db) {
      return storage::retire_targets(db, settings->serve.discovered.expire_after,
                                     settings->render.retire_after);
    });
    node_.metrics.targets_retired.Increment(static_cast<double>(retired.size()));
    node_.pages_changed(retired);
    if (retired.size() < storage::kRetiredPerStep) break;
  }
  if (co_await node_.database.run(storage::end_deserted_incidents) > 0) {
    spdlog::info("an incident has ended, since its first pages were deleted");
    node_.wakeups.announce(Topic::trigger);
  }
  if (Clock::now() - pruned_at_ < kPruneEvery) co_return;
  pruned_at_ = Clock::now();
  co_await node_.database.run(storage::prune);
  co_await node_.database.run(storage::forget_invalidations);
}

}  // namespace prerenderd
