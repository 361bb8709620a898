#include "daemon/janitor.h"

#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include "daemon/audit.h"
#include "daemon/serve/snapshot.h"
#include "storage/audits.h"
#include "storage/crawls.h"
#include "storage/feed.h"
#include "storage/incidents.h"
#include "storage/invalidations.h"
#include "storage/janitor.h"
#include "storage/reports.h"

namespace prerenderd {
namespace {

constexpr Duration kRound = 30s;
constexpr Duration kAuditSpell = 10s;
constexpr Duration kPruneEvery = 5min;

}  // namespace

Task<> Janitor::run() {
  Duration wait{};
  while (co_await node_.loop.sleep(wait)) {
    try {
      co_await count();
      co_await tidy();
      co_await expire();
      if (co_await audit()) wait = {};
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
  for (const char* state : metrics::kTargetStates) {
    metrics.targets(state).Set(counts["targets"].at(state).get<double>());
  }
  for (const std::string stage : {"trigger", "render"}) {
    metrics.backlog(stage).Set(counts["backlog"][stage].get<double>());
    metrics.backlog_oldest_seconds(stage).Set(counts["backlog"][stage + "_oldest_seconds"].get<double>());
  }
  metrics.incidents.Set(counts["open_incidents"].get<double>());
  metrics.sources.Set(counts["sources"].get<double>());

  std::set<std::string> names;
  for (const config::Settings& site : node_.settings->sites) {
    names.insert(site.name);
    const nlohmann::json own = storage::census_of_site(counts, site.id);
    // A rate needs a series that began at zero.
    for (const std::string_view result : serve::kResultNames) metrics.site_crawls(site.name, result);
    for (const char* state : metrics::kTargetStates)
      metrics.site_targets(site.name, state).Set(own["targets"].at(state).get<double>());
    for (const std::string stage : {"trigger", "render"}) {
      metrics.site_backlog(site.name, stage).Set(own["backlog"][stage].get<double>());
      metrics.site_backlog_oldest_seconds(site.name, stage)
          .Set(own["backlog"][stage + "_oldest_seconds"].get<double>());
    }
  }
  for (auto* gauges : {&metrics.site_targets, &metrics.site_backlog, &metrics.site_backlog_oldest_seconds})
    gauges->keep(names);
  metrics.site_crawls.keep(names);
}

Task<> Janitor::expire() {
  const auto settings = node_.settings;
  std::vector<SiteId> indexnow_sites;
  for (const config::Settings& site : settings->sites) {
    if (!site.indexnow_key.empty()) indexnow_sites.push_back(site.id);
  }
  for (bool more = true; more && !node_.loop.stopping();) {
    const storage::Expired expired = co_await node_.database.run([&](storage::Connection& db) {
      more = storage::prune_crawls(db);
      return storage::expire_feed(db, indexnow_sites);
    });
    more = more || expired.events > 0;
    node_.metrics.announcements("indexnow", "expired")
        .Increment(static_cast<double>(expired.unsent_to_indexnow));
    if (!settings->notify.webhook_url.empty())
      node_.metrics.announcements("webhook", "expired")
          .Increment(static_cast<double>(expired.unsent_to_webhook));
  }
}

Task<bool> Janitor::audit() {
  if (!co_await node_.database.run(
          [](storage::Connection& db) { return storage::take_audit_turn(db, kAuditSpell); }))
    co_return false;
  const Instant deadline = Clock::now() + kAuditSpell;
  for (Instant began = Clock::now(); began < deadline; began = Clock::now()) {
    if (!co_await audit_some(node_)) co_return false;
    // It takes half of the time at most, and a tenth while the database has other work.
    const int rest = node_.database.busy() ? 9 : 1;
    if (!co_await node_.loop.sleep(rest * (Clock::now() - began))) co_return false;
  }
  co_return true;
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
