#include "daemon/probe/sweep.h"

#include <spdlog/spdlog.h>

#include "daemon/probe/routine_pass.h"
#include "daemon/probe/rule_feed.h"
#include "storage/sources.h"

namespace prerenderd {
namespace {

// Differs whenever some target's source may. Zero stands for no rules.
std::int64_t hash_of(const std::vector<Rule>& rules) {
  std::string text;
  for (const Rule& rule : rules) {
    text += fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n", rule.name, rule.path.expression(),
                        static_cast<int>(rule.source), rule.method, rule.url, rule.body);
    text += fmt::format("{}", fmt::join(rule.origins, " "));
  }
  return rules.empty() ? 0 : stable_hash(text);
}

}  // namespace

Task<> Sweep::run() {
  co_await poll_until_stopped(
      node_, "probe", Topic::probe, [this] { return poll(); }, [this] { return leading(); });
  co_await tasks_.join();
}

Task<Polled> Sweep::poll() {
  const auto settings = node_.settings;
  storage::SweepState state = co_await node_.database.run(storage::read_sweep);
  const std::int64_t rules_hash = hash_of(settings->probe.rules);
  if (rules_hash != state.applied_rules || (rules_hash != 0 && state.listings != state.applied_listings)) {
    co_await apply_rules(rules_hash, state.listings);
    co_return Polled{true, 0ms};
  }
  if (state.tripped_rule && settings->sites.size() > 1) {
    if (!std::exchange(following_trip_, true)) tasks_.spawn("pass", follow_trip_aside(*state.tripped_rule));
  } else if (state.tripped_rule) {
    co_await follow_trip(*state.tripped_rule);
    co_return Polled{true};
  }
  const Reaches reaches = reaches_of(*settings);
  std::erase_if(state.origins,
                [&](const storage::SweptOrigin& origin) { return reaches.of(origin.name) == Reach::none; });
  for (const storage::SweptOrigin& origin : state.origins) {
    if (origin.urgent_in && *origin.urgent_in <= 0ms)
      co_await node_.database.run(
          [&](storage::Connection& db) { storage::return_urgent_sources(db, origin.name); });
  }
  co_return co_await sweep(std::move(state));
}

Task<> Sweep::apply_rules(std::int64_t rules_hash, std::int64_t listings) {
  const auto settings = node_.settings;
  for (std::optional from = TargetId{INT64_MIN}; from;) {
    if (!leading()) co_return;
    from = co_await node_.database.run([&](storage::Connection& db) {
      return storage::apply_rules(db, settings->probe.rules, *from, settings->render.verified_interval);
    });
  }
  co_await node_.database.run(
      [&](storage::Connection& db) { storage::note_rules_applied(db, rules_hash, listings); });
}

Task<> Sweep::follow_trip(std::string rule) {
  const auto canary =
      co_await node_.database.run([&](storage::Connection& db) { return storage::read_canary(db, rule); });
  RuleFeed feed(node_, rule, {.unless_probed_since = canary.tripped_at});
  if (!co_await run_pass(node_, prober_, feed, Share::pass, [this] { return leading(); })) co_return;
  co_await node_.database.run([&](storage::Connection& db) { storage::end_trip(db, rule); });
  node_.metrics.probe_passes.Increment();
  node_.wakeups.announce(Topic::cluster);
  spdlog::info("every source of the rule {} has been probed since its canary tripped", rule);
}

// One site's trip must not stop the probes of the others.
Task<> Sweep::follow_trip_aside(std::string rule) {
  try {
    co_await follow_trip(std::move(rule));
  } catch (const std::runtime_error& error) {
    spdlog::debug("the pass after a trip will go on later: {}", error.what());
  }
  following_trip_ = false;
}

// A big site's pass can last for days. A site whose first sources appear meanwhile must not wait for its end.
Task<> Sweep::watch_origins(std::size_t known) {
  const Duration spacing = std::clamp<Duration>(node_.settings->probe.interval, 1s, 1min);
  while (!co_await pass_ended_.wait_until([this] { return !passing_; }, Clock::now() + spacing)) {
    const storage::SweepState state = co_await node_.database.run(storage::read_sweep);
    const Reaches reaches = reaches_of(*node_.settings);
    const auto reached = std::ranges::count_if(state.origins, [&](const storage::SweptOrigin& origin) {
      return reaches.of(origin.name) != Reach::none;
    });
    if (std::cmp_greater(reached, known)) origins_grew_ = true;
  }
}

Task<Polled> Sweep::sweep(storage::SweepState state) {
  const auto settings = node_.settings;
  const Duration interval = settings->probe.interval;
  // A trip, a reload or a new origin interrupts the pass, which then goes on from where it was.
  const auto go_on = [&] {
    return leading() && (following_trip_ || !node_.membership.canary_tripped()) &&
           node_.settings == settings && !origins_grew_;
  };

  origins_grew_ = false;

  const Duration until_next = state.started_at ? *state.started_at + interval - state.now : 0ms;
  if (interval == 0ms || (state.ended && (until_next > 0ms || state.origins.empty()))) {
    Polled polled{.next = interval > 0ms && until_next > 0ms ? std::optional(until_next) : std::nullopt};
    for (const auto& [origin, urgent_in] : state.origins) {
      if (!urgent_in) continue;
      if (*urgent_in > 0ms) {
        polled.next = std::min(*urgent_in, polled.next.value_or(*urgent_in));
      } else {
        co_await probe_urgent(node_, prober_, origin, go_on);
        polled.worked = true;
      }
    }
    // With nothing to probe there are no passes, but invalidations and hints still spend the budget.
    if (until_next <= 0ms && settings->probe.trigger.max_per_pass > 0 &&
        Clock::now() - budget_renewed_at_ >= (interval > 0ms ? interval : Duration(15min))) {
      co_await node_.database.run(storage::renew_budget);
      budget_renewed_at_ = Clock::now();
      drain_.renew_budget();
    }
    co_return polled;
  }

  if (state.ended) {
    state.started_at = co_await node_.database.run(storage::begin_pass);
    state.probed = 0;
    drain_.renew_budget();
  }
  passing_ = true;
  TaskGroup watching(node_.loop);
  watching.spawn("pass", watch_origins(state.origins.size()));
  bool ended = false;
  std::exception_ptr failure;
  try {
    ended = co_await run_routine_pass(node_, prober_, state, go_on);
  } catch (...) {
    failure = std::current_exception();
  }
  passing_ = false;
  pass_ended_.notify();
  co_await watching.join();
  if (failure) std::rethrow_exception(failure);
  if (ended) {
    const Duration length = co_await node_.database.run(storage::end_pass);
    node_.metrics.probe_last_pass_seconds.Set(Seconds(length).count());
    node_.metrics.probe_passes.Increment();
    spdlog::debug("a pass ended after {} ms", length.count());
    co_return Polled{true, 0ms};
  }
  co_return Polled{true};
}

}  // namespace prerenderd
