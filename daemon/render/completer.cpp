#include "daemon/render/completer.h"

#include <spdlog/spdlog.h>

#include "scheduler/base/headers.h"
#include "scheduler/base/text.h"
#include "scheduler/render/directives.h"
#include "scheduler/source/rule_source.h"
#include "scheduler/url/url.h"
#include "storage/postgres/migrate.h"

namespace prerenderd {
namespace {

constexpr Duration kPatience = 30s;
constexpr int kTriesTogether = 2;
constexpr std::size_t kMaxAfterProbes = 1000;
constexpr std::size_t kMaxMentionedOrigins = 20;

// Heavy: compresses the captures and reads the sources.
storage::Result prepare(const config::Settings& settings, std::span<const std::string> probed_origins,
                        const Finished& finished, WallTime now) {
  const std::string& url = finished.lease.url;
  storage::Result result{.lease = finished.lease.token,
                         .routine_interval = settings.interval_for(url),
                         .route = route_name(settings.site, url)};
  auto made = make_snapshots(finished.render, settings.render.devices);
  if (auto* failure = std::get_if<RenderFailure>(&made)) {
    result.failure = {failure->kind, one_line(failure->reason)};
    return result;
  }
  for (const Capture& capture : finished.render.captures) {
    if (capture.status / 100 != 3) continue;
    const auto location = resolve_url(url, header_value(capture.headers, "location"));
    if (!location || !same_target(settings.site, url, *location)) continue;
    result.failure = {RenderFailure::Kind::rejected, "the page redirects to itself"};
    return result;
  }
  result.snapshots = std::move(std::get<std::vector<Snapshot>>(made));

  PageSources sources;
  if (auto source = rule_source(settings.probe.rules, url)) {
    sources = sources_by_rule(*rule_for(settings.probe.rules, url), std::move(*source), finished.render);
  } else if (settings.probe.learn && settings.probe.interval > 0ms) {
    sources = learned_sources(finished.render, probed_origins, now);
  }
  result.sources = std::move(sources.sightings);
  result.tied = sources.tied && watches_sources(settings);
  result.failed_sources = std::move(sources.failed);
  result.doubt = finished.render.data_gone;
  return result;
}

}  // namespace

Completer::Completer(Node& node, Prober& prober, Lessor& lessor)
    : node_(node),
      prober_(prober),
      lessor_(lessor),
      vetter_(node, prober),
      batch_(node, "results", 20'000, 0ms, [this](const auto& jobs) { return store(jobs); }),
      after_probes_(node.loop) {}

Task<> Completer::run() {
  co_await batch_.run();
  co_await after_probes_.join();
  co_await vetter_.join();
}

Task<std::optional<std::vector<storage::Verdict>>> Completer::complete(std::vector<Finished> finished) {
  const auto settings = node_.settings;
  const auto entries = co_await node_.cpu.run([&] {
    const auto origins = settings->probed_origins();
    std::vector<std::shared_ptr<Entry>> prepared;
    prepared.reserve(finished.size());
    for (const Finished& one : finished) {
      prepared.push_back(
          std::make_shared<Entry>(Entry{prepare(*settings, origins, one, wall_now()), one.lease.url}));
    }
    return prepared;
  });
  for (const Finished& one : finished) mention_other_origins(one.render);
  finished.clear();

  for (const auto& entry : entries) {
    if (entry->result.sources.empty()) continue;
    PageSources sources{std::move(entry->result.sources), entry->result.tied};
    co_await vetter_.vet(sources);
    entry->result.sources = std::move(sources.sightings);
    entry->result.tied = sources.tied;
  }
  const Instant deadline = Clock::now() + kPatience;
  for (const auto& entry : entries) {
    entry->expires_at = deadline;
    if (!batch_.add(++arrivals_, {entry})) co_return std::nullopt;
  }
  if (!co_await batch_.flush(deadline)) co_return std::nullopt;
  std::vector<storage::Verdict> verdicts;
  verdicts.reserve(entries.size());
  for (const auto& entry : entries) verdicts.push_back(entry->verdict);
  co_return verdicts;
}

Task<> Completer::store(const Batcher<std::uint64_t, Pending>::Jobs& jobs) {
  std::vector<Entry*> together;
  for (const auto& job : jobs) {
    Entry& entry = *job.payload.entry;
    // A result that could not be stored in time is dropped; its lease runs out and is offered again.
    if (entry.stored || entry.expires_at < Clock::now()) continue;
    if (entry.tries++ < kTriesTogether) {
      together.push_back(&entry);
    } else {
      co_await store_alone(entry);
    }
  }
  if (!together.empty()) co_await store_together(std::move(together));
}

// A result that the database will not take must not hold up the others. It becomes its page's failure.
Task<> Completer::store_alone(Entry& entry) {
  const std::vector<Entry*> alone{&entry};
  std::string cause;
  // The first failure may be a connection that was lost.
  for (int tries = 0; tries < 2; ++tries) {
    co_await node_.database.run(storage::check_server);
    try {
      co_return co_await store_together(alone);
    } catch (const std::exception& error) {
      cause = error.what();
    }
  }
  co_await node_.database.run(storage::check_server);
  entry.result.snapshots.clear();
  entry.result.sources.clear();
  entry.result.failure = {RenderFailure::Kind::failed, one_line("it could not be stored: " + cause)};
  co_await store_together(alone);
}

Task<> Completer::store_together(std::vector<Entry*> entries) {
  std::vector<const storage::Result*> results;
  results.reserve(entries.size());
  for (const Entry* entry : entries) results.push_back(&entry->result);
  const storage::ResultOptions options{node_.settings->render.verified_interval,
                                       node_.settings->probe.dry_run};
  auto stored = co_await node_.database.run(
      [&](storage::Connection& db) { return storage::store_results(db, results, options); });

  node_.pages_changed(stored.targets);
  prober_.publish(stored.spread);
  if (stored.due_again) node_.wakeups.announce(Topic::render);
  if (stored.backlog_grew) node_.wakeups.announce(Topic::trigger);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i]->verdict = std::move(stored.verdicts[i]);
    entries[i]->stored = true;
    report(*entries[i]);
  }
}

void Completer::report(const Entry& entry) {
  const auto& [result, url, expires_at, verdict, tries, stored] = entry;
  auto& metrics = node_.metrics;
  if (!verdict.outcome) return metrics.lease_results_refused.Increment();

  constexpr std::array<std::string_view, 4> kOutcomes{"stored", "unchanged", "rejected", "failed"};
  const std::string_view outcome = kOutcomes.at(static_cast<std::size_t>(*verdict.outcome));
  const bool broke = result.failure && result.failure->kind == RenderFailure::Kind::failed;
  const bool origin_down = result.failure && result.failure->kind == RenderFailure::Kind::origin_down;
  // A page that fails again, such as one for members only, is no news about the origin.
  if (!broke && !(origin_down && verdict.failed_before)) lessor_.note_result(origin_down);
  metrics.renders(outcome).Increment();
  metrics.renders_saved.Increment(verdict.renders_saved);
  if (verdict.since_detection)
    metrics.detection_to_snapshot_seconds.Observe(Seconds(*verdict.since_detection).count());
  if (verdict.missed_change) {
    metrics.missed_changes.Increment();
    spdlog::info("{} changed with no probe seeing it, so {} keeps the routine interval", url, result.route);
    node_.wakeups.announce(Topic::trigger);
  }
  if (!verdict.reason.empty())
    return spdlog::warn("the render of {} {}: {}", url, outcome == "failed" ? "failed" : "was rejected",
                        verdict.reason);
  spdlog::debug("rendered {}: {}", url, outcome);

  if (result.sources.size() != 1 || !result.sources[0].source.rule || !watches_sources(*node_.settings))
    return;
  const Sighting& sighting = result.sources[0];
  lessor_.note_rule(*sighting.source.rule, sighting.seen.has_value());
  if (sighting.seen || node_.loop.stopping()) return;
  if (after_probes_.size() >= kMaxAfterProbes) return metrics.probes_skipped.Increment();
  after_probes_.spawn("probe", probe_after(result.lease.target, sighting.source, verdict.probed_before));
}

// Without a probe before it, this one cannot verify the page, but it still catches a value that has moved.
Task<> Completer::probe_after(TargetId target, SourceIdentity source, bool probed_before) {
  if (!co_await prober_.probe_aside(std::move(source), probed_before ? 10s : 500ms) || !probed_before)
    co_return;
  if (!co_await prober_.flush()) co_return;
  const Duration interval = node_.settings->render.verified_interval;
  node_.pages_changed(co_await node_.database.run(
      [&](storage::Connection& db) { return storage::tie_targets(db, {&target, 1}, interval); }));
}

void Completer::mention_other_origins(const Render& render) {
  if (!node_.settings->probe.learn) return;
  for (const std::string& origin : render.other_data_origins) {
    if (mentioned_origins_.size() >= kMaxMentionedOrigins || !mentioned_origins_.insert(origin).second)
      continue;
    spdlog::warn("pages read data from {}, which is not probed: if it is yours, add it to site.api_origins",
                 origin);
  }
}

}  // namespace prerenderd
