#include "daemon/render/claims.h"

#include <spdlog/spdlog.h>

#include "scheduler/source/rule_source.h"
#include "storage/claims.h"
#include "storage/sites.h"
#include "storage/sources.h"

namespace prerenderd {

bool watches_sources(const config::Settings& settings) {
  return settings.probe.interval > 0ms && !settings.probe.dry_run;
}

Task<Claims::Claimed> Claims::claim(int limit, Duration lease) {
  const auto settings = node_.settings;
  Claimed claimed;
  if (settings->sites.size() == 1) {
    co_await claim_of(settings->sites.front().id, limit, lease, true, claimed);
  } else {
    co_await share_out(limit, lease, claimed);
  }
  std::vector<LeaseToken> excluded;
  std::erase_if(claimed.leases, [&](const Lease& one) {
    const Route* route = settings->site.route(one.url);
    if (route == nullptr || !route->exclude) return false;
    excluded.push_back(one.token);
    return true;
  });
  if (!excluded.empty()) {
    co_await node_.database.run(
        [&](storage::Connection& db) { storage::set_aside(db, excluded, settings->render.interval); });
    claimed.sooner(1ms);
  }
  co_return claimed;
}

// Sites with due pages share the places evenly. What one cannot use goes to the others, and then to early
// renders.
Task<> Claims::share_out(int limit, Duration lease, Claimed& claimed) {
  const std::vector<SiteId> sites = node_.settings->site_ids();
  std::vector<SiteTurns::Waiting> due;
  std::vector<SiteTurns::Waiting> warm;
  const auto found = co_await node_.database.run(
      [&](storage::Connection& db) { return storage::find_site_work(db, sites); });
  for (const storage::SiteWork& work : found) {
    const ClaimPolicy& policy = policies_[work.site];
    const auto pause = std::chrono::ceil<Duration>(policy.resumes_at() - Clock::now());
    if (policy.in_outage() && pause > 0ms && work.top_priority < priority::kHeld) {
      claimed.sooner(pause);
    } else if (work.top_priority || policy.in_outage()) {
      due.push_back({work.site, work.top_priority >= priority::kDiscovered});
    }
    if (work.next_due) claimed.sooner(*work.next_due);
    if (work.can_warm && !policy.in_outage()) warm.push_back({work.site});
  }

  const auto room = [&] { return limit - static_cast<int>(claimed.leases.size()); };
  for (std::vector<SiteId> round = turns_.order(std::move(due)); !round.empty() && room() > 0;) {
    std::vector<SiteId> unsated;
    for (std::size_t i = 0; i < round.size() && room() > 0; ++i) {
      const int share = std::max(1, room() / static_cast<int>(round.size() - i));
      if (co_await claim_of(round[i], share, lease, false, claimed) == share &&
          !policies_[round[i]].in_outage())
        unsated.push_back(round[i]);
    }
    round = std::move(unsated);
  }
  const double warm_rate = node_.settings->render.warm_rate;
  if (warm.empty() || warm_rate == 0) co_return;
  for (const SiteId site : turns_.order(std::move(warm))) {
    if (room() == 0 || warming_.warm_allowance(warm_rate, Clock::now()) == 0) break;
    co_await claim_of(site, room(), lease, true, claimed);
  }
  claimed.sooner(std::max(warming_.time_to_warm(warm_rate), 10ms));
}

Task<int> Claims::claim_of(SiteId site, int limit, Duration lease, bool may_warm, Claimed& claimed) {
  ClaimPolicy& policy = policies_[site];
  const Instant now = Clock::now();
  const double warm_rate = may_warm ? node_.settings->render.warm_rate : 0;
  const bool waiting = policy.in_outage() && now < policy.resumes_at();
  if (policy.in_outage() && !waiting) {
    limit = 1;
    policy.note_trial(now);
    co_await node_.database.run([&](storage::Connection& db) { storage::offer_trial(db, site); });
  }
  const int warm =
      policy.in_outage() || !may_warm ? 0 : std::min(limit, warming_.warm_allowance(warm_rate, now));
  const storage::ClaimRequest request{
      limit, policy.routine_share(limit), warm, lease, waiting ? priority::kHeld : priority::kRoutine, site};
  // Spent in advance, so that claims which overlap cannot spend the allowance twice.
  warming_.note_claimed(0, warm);
  storage::Claim claim =
      co_await node_.database.run([&](storage::Connection& db) { return storage::claim(db, request); });
  const int taken = static_cast<int>(claim.leases.size());
  policy.note_claimed(taken, 0);
  warming_.note_claimed(0, claim.warm - warm);
  turns_.note_served(site);

  std::ranges::move(claim.leases, std::back_inserter(claimed.leases));
  if (claim.next_due) claimed.sooner(*claim.next_due);
  if (waiting) {
    claimed.sooner(std::chrono::ceil<Duration>(policy.resumes_at() - now));
  } else if (claim.more_to_warm && warm_rate > 0) {
    claimed.sooner(std::max(warming_.time_to_warm(warm_rate), 10ms));
  }
  co_return taken;
}

void Claims::note_result(bool site_in_trouble, std::optional<SiteId> site) {
  for (const config::Settings& each : node_.settings->sites) {
    if (site && each.id != *site) continue;
    ClaimPolicy& policy = policies_[each.id];
    const bool was_down = policy.in_outage();
    policy.note_result(site_in_trouble, Clock::now());
    if (policy.in_outage() == was_down) continue;
    if (was_down) {
      spdlog::info("the origin answers again: {}", each.site.origins.front());
      node_.wakeups.signal(Topic::render).notify();
    } else {
      spdlog::warn("page after page fails or is held, so rendering slows down until one is good: {}",
                   each.site.origins.front());
    }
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
  std::map<SiteId, std::vector<storage::RuleSource>> by_site;
  std::vector<LeaseToken> tokens;
  for (const Lease& lease : leases) {
    auto source = rule_source(settings->probe.rules, lease.url);
    if (!source || rules_seen_by_renders_.contains(*source->rule)) continue;
    ruled.push_back({lease.token.target, std::move(source)});
    by_site[settings->site_for(lease.url).id].push_back(ruled.back());
    tokens.push_back(lease.token);
  }
  if (ruled.empty()) co_return;

  try {
    co_await node_.database.run([&](storage::Connection& db) {
      for (const auto& [site, wanted] : by_site)
        storage::set_rule_sources(db, site, wanted, settings->render.verified_interval);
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
