#include "daemon/render/lessor.h"

#include <spdlog/spdlog.h>

#include "scheduler/source/sighting.h"
#include "storage/bindings.h"
#include "storage/leases.h"

namespace prerenderd {

bool watches_sources(const config::Settings& settings) {
  return settings.probe.interval > 0ms && !settings.probe.dry_run;
}

Task<Lessor::Claimed> Lessor::claim(int limit, Duration lease) {
  const Instant now = Clock::now();
  const double warm_rate = node_.settings->render.warm_rate;
  const bool resting = policy_.in_outage() && now < policy_.resumes_at();
  if (policy_.in_outage() && !resting) {
    limit = 1;
    policy_.note_trial(now);
    co_await node_.database.run(storage::offer_trial);
  }
  const int warm = policy_.in_outage() ? 0 : std::min(limit, policy_.warm_allowance(warm_rate, now));
  const storage::ClaimRequest request{limit, policy_.routine_share(limit), warm, lease, resting};
  // Spent in advance, so that claims which overlap cannot spend the allowance twice.
  policy_.note_claimed(0, warm);
  storage::Claim claim =
      co_await node_.database.run([&](storage::Connection& db) { return storage::claim(db, request); });
  policy_.note_claimed(static_cast<int>(claim.leases.size()), claim.warm - warm);

  Claimed claimed{std::move(claim.leases), claim.next_due};
  const auto sooner = [&](Duration wait) {
    claimed.next = std::max(1ms, std::min(wait, claimed.next.value_or(wait)));
  };
  std::vector<LeaseToken> excluded;
  std::erase_if(claimed.leases, [&](const Lease& one) {
    const Route* route = node_.settings->site.route(one.url);
    if (route == nullptr || !route->exclude) return false;
    excluded.push_back(one.token);
    return true;
  });
  if (!excluded.empty()) {
    const Duration delay = node_.settings->render.interval;
    co_await node_.database.run([&](storage::Connection& db) { storage::set_aside(db, excluded, delay); });
    sooner(1ms);
  }
  if (resting) {
    sooner(std::chrono::ceil<Duration>(policy_.resumes_at() - now));
  } else if (claim.more_to_warm && warm_rate > 0) {
    sooner(std::max(policy_.time_to_warm(warm_rate), 10ms));
  }
  co_return claimed;
}

void Lessor::note_result(bool origin_down) {
  const bool was_down = policy_.in_outage();
  policy_.note_result(origin_down, Clock::now());
  if (policy_.in_outage() == was_down) return;
  if (was_down) {
    spdlog::info("the origin answers again");
    node_.wakeups.signal(Topic::render).notify();
  } else {
    spdlog::warn("the origin fails on every page, so rendering slows down until it answers");
  }
}

void Lessor::note_rule(const std::string& rule, bool seen_by_render) {
  if (seen_by_render) {
    rules_seen_by_renders_.insert(rule);
  } else {
    rules_seen_by_renders_.erase(rule);
  }
}

Task<> Lessor::probe_one(LeaseToken token, SourceIdentity source, std::vector<LeaseToken>& probed) {
  if (co_await prober_.probe_aside(std::move(source), 1s)) probed.push_back(token);
}

Task<> Lessor::probe_before(std::vector<Lease> leases) {
  const auto settings = node_.settings;
  if (!watches_sources(*settings)) co_return;
  std::vector<storage::Binding> bindings;
  std::vector<LeaseToken> tokens;
  for (const Lease& lease : leases) {
    auto source = rule_source(settings->probe.rules, lease.url);
    if (!source || rules_seen_by_renders_.contains(*source->rule)) continue;
    bindings.push_back({lease.token.target, std::move(source)});
    tokens.push_back(lease.token);
  }
  if (bindings.empty()) co_return;

  try {
    co_await node_.database.run([&](storage::Connection& db) {
      storage::bind_targets(db, bindings, settings->render.verified_interval);
    });
    std::vector<LeaseToken> probed;
    TaskGroup probes(node_.loop);
    for (std::size_t i = 0; i < tokens.size(); ++i)
      probes.spawn("probe", probe_one(tokens[i], *bindings[i].source, probed));
    co_await probes.join();
    if (probed.empty() || !co_await prober_.flush()) co_return;
    co_await node_.database.run([&](storage::Connection& db) { storage::restart_leases(db, probed); });
  } catch (const std::runtime_error& error) {
    spdlog::debug("no probe before the render: {}", error.what());
  }
}

}  // namespace prerenderd
