#include "daemon/probe/sweep.h"

#include <spdlog/spdlog.h>

#include "daemon/probe/routine_pass.h"
#include "daemon/probe/rule_feed.h"
#include "storage/bindings.h"
#include "storage/canaries.h"

namespace prerenderd {
namespace {

// Differs whenever some target's source may. Zero stands for no rules.
std::int64_t binding_hash(const std::vector<Rule>& rules) {
  std::string text;
  for (const Rule& rule : rules) {
    text += fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n", rule.name, rule.path.expression(),
                        static_cast<int>(rule.source), rule.method, rule.url, rule.body);
  }
  return rules.empty() ? 0 : stable_hash(text);
}

}  // namespace

bool Sweep::leading() const {
  return !node_.loop.stopping() && node_.membership.leads(Singleton::probe);
}

Task<> Sweep::run() {
  return poll_until_stopped(
      node_, "probe", Topic::probe, [this] { return poll(); }, [this] { return leading(); });
}

Task<Polled> Sweep::poll() {
  const auto settings = node_.settings;
  const auto origins = settings->probed_origins();
  storage::SweepState state =
      co_await node_.database.run([&](storage::Connection& db) { return storage::read_sweep(db, origins); });

  const std::int64_t rules_hash = binding_hash(settings->probe.rules);
  if (rules_hash != state.bound_rules || (rules_hash != 0 && state.listings != state.bound_listings)) {
    co_await bind(rules_hash, state.listings);
    co_return Polled{true, 0ms};
  }
  if (!state.tripped_rules.empty()) {
    co_await clear_doubt(state.tripped_rules.front());
    co_return Polled{true};
  }
  if (state.hinted)
    co_await node_.database.run([&](storage::Connection& db) { storage::return_hints(db, origins); });
  co_return co_await sweep(std::move(state));
}

Task<> Sweep::bind(std::int64_t rules_hash, std::int64_t listings) {
  const auto settings = node_.settings;
  for (std::optional from = TargetId{INT64_MIN}; from;) {
    if (!leading()) co_return;
    from = co_await node_.database.run([&](storage::Connection& db) {
      return storage::bind_some(db, settings->probe.rules, *from, settings->render.verified_interval);
    });
  }
  co_await node_.database.run(
      [&](storage::Connection& db) { storage::note_bound(db, rules_hash, listings); });
}

Task<> Sweep::clear_doubt(std::string rule) {
  const auto canary =
      co_await node_.database.run([&](storage::Connection& db) { return storage::read_canary(db, rule); });
  RuleFeed feed(node_, rule, {.unless_probed_since = canary.tripped_at});
  if (!co_await run_pass(node_, prober_, feed, Share::pass, [this] { return leading(); })) co_return;
  co_await node_.database.run([&](storage::Connection& db) { storage::end_doubt(db, rule); });
  node_.metrics.probe_passes.Increment();
  node_.wakeups.announce(Topic::cluster);
  spdlog::info("every source of the rule {} has been probed since its canary tripped", rule);
}

Task<Polled> Sweep::sweep(storage::SweepState state) {
  const auto settings = node_.settings;
  const Duration interval = settings->probe.interval;
  // A trip or a reload interrupts the pass, which then goes on from where it was.
  const auto go_on = [&] {
    return leading() && node_.membership.tripped_rules().empty() && node_.settings == settings;
  };

  const Duration until_next = state.started_at ? *state.started_at + interval - state.now : 0ms;
  if (interval == 0ms || (state.ended && (until_next > 0ms || !state.has_sources))) {
    if (state.hinted) co_await probe_hinted(node_, prober_, go_on);
    // With nothing to probe there are no passes, but invalidations and hints still spend the budget.
    if (until_next <= 0ms && settings->probe.trigger.max_per_pass > 0 &&
        Clock::now() - budget_renewed_at_ >= (interval > 0ms ? interval : Duration(15min))) {
      co_await node_.database.run(storage::renew_budget);
      budget_renewed_at_ = Clock::now();
      drain_.renew_budget();
    }
    co_return Polled{state.hinted,
                     interval > 0ms && until_next > 0ms ? std::optional(until_next) : std::nullopt};
  }

  if (state.ended) {
    state.started_at = co_await node_.database.run(storage::begin_pass);
    state.probed = 0;
    drain_.renew_budget();
  }
  if (co_await run_routine_pass(node_, prober_, *state.started_at, state.probed, go_on)) {
    const Duration length = co_await node_.database.run(storage::end_pass);
    node_.metrics.probe_last_pass_seconds.Set(Seconds(length).count());
    node_.metrics.probe_passes.Increment();
    spdlog::debug("a pass ended after {} ms", length.count());
    co_return Polled{true, 0ms};
  }
  co_return Polled{true};
}

}  // namespace prerenderd
