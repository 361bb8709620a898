#include "daemon/probe/canary.h"

#include <spdlog/spdlog.h>

#include "daemon/probe/rule_feed.h"

namespace prerenderd {

Task<> Canary::run() {
  Signal& news = node_.wakeups.signal(Topic::probe);
  while (!node_.loop.stopping()) {
    const auto seen = news.generation();
    const auto settings = node_.settings;
    Instant next = Clock::now() + 1min;
    for (const Rule& rule : settings->probe.rules) {
      if (!leading() || settings->probe.canary.interval == 0ms) break;
      Duration wait = settings->poll.idle;
      try {
        wait = co_await check(rule.name);
      } catch (const std::runtime_error& error) {
        if (node_.membership.database_up()) spdlog::warn("canary: {}", error.what());
      }
      next = std::min(next, Clock::now() + wait);
    }
    if (!node_.loop.stopping()) co_await news.wait(seen, next);
  }
}

Task<Duration> Canary::check(std::string rule) {
  const auto settings = node_.settings;
  const auto& canary = settings->probe.canary;
  const auto state =
      co_await node_.database.run([&](storage::Connection& db) { return storage::read_canary(db, rule); });
  if (state.since_probe < canary.interval) {
    unjudged_.erase(rule);
    co_return canary.interval - state.since_probe;
  }

  // A repeat would find unchanged what a sample that was cut short has seen. So that one is judged as far as
  // it got, and else its changes count towards the repeat.
  const auto tally = unjudged_.try_emplace(rule, std::make_shared<Tally>()).first->second;
  const auto trips = [&] {
    return !settings->probe.dry_run &&
           canary_trips(tally->compared, tally->changed, canary.threshold, state.since_trip, canary.hold_off);
  };
  if (!trips()) {
    tally->compared = 0;
    RuleFeed sample(node_, rule, {.count = static_cast<std::size_t>(canary.count), .tally = tally});
    if (!co_await run_pass(node_, prober_, sample, Share::side, [this] { return leading(); }) && !trips())
      co_return settings->poll.idle;
  }

  const bool tripped = trips();
  co_await node_.database.run([&](storage::Connection& db) { storage::note_canary(db, rule, tripped); });
  unjudged_.erase(rule);
  if (tripped) {
    spdlog::warn("the canary of the rule {} tripped: {} of {} sources changed, so all of them are probed now",
                 rule, tally->changed, tally->compared);
    node_.all_pages_changed();
    co_await node_.membership.beat();
    node_.metrics.canary_trips.Increment();
    node_.wakeups.announce(Topic::cluster);
    node_.wakeups.signal(Topic::probe).notify();
  }
  co_return canary.interval;
}

}  // namespace prerenderd
