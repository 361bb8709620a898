#include "daemon/render/claims.h"

#include <spdlog/spdlog.h>

#include "scheduler/source/rule_source.h"
#include "storage/claims.h"
#include "storage/sources.h"

namespace prerenderd {

bool watches_sources(const config::Settings& settings) {
  return settings.probe.interval > 0ms && !settings.probe.dry_run;
}

Task<Claims::Claimed> Claims::claim(int limit, Duration lease) {
  const Instant now = Clock::now();
  const double warm_rate = node_.settings->render.warm_rate;
  const bool waiting = policy_.in_outage() && now < policy_.resumes_at();
  if (policy_.in_outage() && !waiting) {
    limit = 1;
    policy_.note_trial(now);
    co_await node_.database.run(storage::offer_trial);
  }
  const int warm = policy_.in_outage() ? 0 : std::min(limit, policy_.warm_allowance(warm_rate, now));
  const storage::ClaimRequest request{limit, policy_.routine_share(limit), warm, lease,
                                      waiting ? priority::kHeld : priority::kRoutine};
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
  if (waiting) {
    sooner(std::chrono::ceil<Duration>(policy_.resumes_at() - now));
  } else if (claim.more_to_warm && warm_rate > 0) {
    sooner(std::max(policy_.time_to_warm(warm_rate), 10ms));
  }
  co_return claimed;
}

void Claims::note_result(bool site_in_trouble) {
  const bool was_down = policy_.in_outage();
  policy_.note_result(site_in_trouble, Clock::now());
  if (policy_.in_outage() == was_down) return;
  if (was_down) {
    spdlog::info("the origin answers again");
    node_.wakeups.signal(Topic::render).notify();
  } else {
    spdlog::warn("page after page fails or is held, so rendering slows down until one is good");
  }
}

void Claims::note_rule(const std::string& rule, bool seen_by_render) {
  if (seen_by_render) {
    rules_seen_by_renders_.insert(rule);
  } else {
    rules_seen_by_renders_.erase(rule);
  }
}

Task<> Claims::probe_one(LeaseToken token, SourceIdentity source, std::vector<LeaseToken>& probed) {
  if (co_await prober_.probe_aside({std::move(source)}, 1s)) probed.push_back(token);
}

Task<> Claims::probe_before(std::vector<Lease> leases) {
  const auto settings = node_.settings;
  if (!watches_sources(*settings)) co_return;
  std::vector<storage::RuleSource> ruled;
  std::vector<LeaseToken> tokens;
  for (const Lease& lease : leases) {
    auto source = rule_source(settings->probe.rules, lease.url);
    if (!source || rules_seen_by_renders_.contains(*source->rule)) continue;
    ruled.push_back({lease.token.target, std::move(source)});
    tokens.push_back(lease.token);
  }
  if (ruled.empty()) co_return;

  try {
    co_await node_.database.run([&](storage::Connection& db) {
      storage::set_rule_sources(db, settings->site.id, ruled, settings->render.verified_interval);
    });
    std::vector<LeaseToken> probed;
    TaskGroup probes(node_.loop);
    for (std::size_t i = 0; i < tokens.size(); ++i)
      probes.spawn("probe", probe_one(tokens[i], *ruled[i].source, probed));
    co_await probes.join();
    if (probed.empty() || !co_await prober_.flush()) co_return;
    co_await node_.database.run([&](storage::Connection& db) { storage::restart_leases(db, probed); });
  } catch (const std::runtime_error& error) {
    spdlog::debug("no probe before the render: {}", error.what());
  }
}

}  // namespace prerenderd
