#include "daemon/render/completer.h"

#include <spdlog/spdlog.h>

#include "scheduler/base/text.h"
#include "scheduler/sitemap/links.h"
#include "storage/bodies.h"
#include "storage/postgres/migrate.h"

namespace prerenderd {
namespace {

constexpr Duration kPatience = 30s;
constexpr int kTriesTogether = 2;
constexpr std::size_t kMaxProbesAfter = 1000;
constexpr std::size_t kMaxRepeats = 16;
constexpr std::size_t kMaxRememberedShapes = 100'000;
// Long enough for a timestamp in seconds to move.
constexpr Duration kRepeatGap = 1100ms;
// The most urgent results of a large batch are served before the others are written.
constexpr std::size_t kResultsPerTransaction = 500;

// A few ranks are enough: one for each doubling of the lease's priority.
int rank_of(const Lease& lease) {
  return std::ilogb(1 + lease.priority);
}

}  // namespace

Completer::Completer(Node& node, Prober& prober, Claims& claims)
    : node_(node),
      prober_(prober),
      claims_(claims),
      batch_(node, "results", 20'000, 0ms, [this](const auto& jobs) { return store(jobs); }),
      probes_(node.loop) {}

Task<> Completer::run() {
  co_await batch_.run();
  co_await probes_.join();
}

Task<bool> Completer::follows_links(SiteId site) {
  const config::FollowLinks follow = node_.settings->sitemap.follow_links;
  if (follow == config::FollowLinks::never) co_return false;
  KnownLinkRules& known = link_rules_[site];
  if (Clock::now() >= known.good_until) {
    try {
      auto rules = co_await node_.database.run(
          [&](storage::Connection& db) { return storage::load_link_rules(db, site); });
      const Instant good_until = rules.has_sitemap ? Clock::now() + 10s : Instant{};
      known = {std::move(rules), good_until};
    } catch (const std::runtime_error& error) {
      spdlog::debug("the rules for links were not read: {}", error.what());
    }
  }
  co_return follow == config::FollowLinks::always ? known.has_sitemap.has_value()
                                                  : known.has_sitemap == false;
}

Task<std::vector<Result>> Completer::prepare(const config::Settings& settings,
                                             std::span<const Finished* const> finished, Trials* trials) {
  const bool find_links = co_await follows_links(settings.id);
  InputRules rules{settings.probe.rules, settings.probe.reads, reaches_of(settings),
                   settings.probe.learn && settings.probe.interval > 0ms};
  std::vector<Inputs> inputs(finished.size());
  const auto read_inputs = [&] {
    for (std::size_t i = 0; i < finished.size(); ++i)
      inputs[i] = inputs_of(finished[i]->lease.url, finished[i]->render, rules, wall_now());
  };
  std::shared_ptr<const NotFoundPage> not_found;
  bool read = false;
  if (const Finished& one = *finished.front(); trials != nullptr && !one.render.captures.empty()) {
    rules.findings = trials->findings();
    co_await node_.cpu.run(read_inputs);
    co_await trials->hold_for(one.lease.url, one.render.captures[0], inputs[0]);
    read = inputs[0].questions.empty();
    rules.findings = trials->findings();
    not_found = trials->not_found_page(one.lease.url);
  }
  co_return co_await node_.cpu.run([&] {
    if (!read) read_inputs();
    std::vector<Result> results;
    results.reserve(finished.size());
    for (std::size_t i = 0; i < finished.size(); ++i) {
      const auto& [lease, render] = *finished[i];
      // A trial that is still running will have its finding by the next render.
      if (trials != nullptr && !inputs[i].questions.empty() && !inputs[i].gaps.empty())
        inputs[i].gaps[0].since = wall_now();
      results.push_back(make_result(lease, render, std::move(inputs[i]),
                                    {settings.site, settings.render.devices, settings.interval_for(lease.url),
                                     not_found.get(), find_links},
                                    wall_now()));
    }
    return results;
  });
}

Task<std::optional<std::vector<Verdict>>> Completer::complete(std::vector<Finished> finished,
                                                              Trials* trials) {
  if (finished.empty()) co_return std::vector<Verdict>{};
  const auto settings = node_.settings;
  std::map<const config::Settings*, std::vector<const Finished*>> by_site;
  for (const Finished& one : finished) by_site[&settings->site_for(one.lease.url)].push_back(&one);
  std::vector<std::shared_ptr<Entry>> entries(finished.size());
  for (const auto& [site, own] : by_site) {
    std::vector<Result> results = co_await prepare(*site, own, trials);
    for (std::size_t i = 0; i < own.size(); ++i)
      entries[own[i] - finished.data()] = std::make_shared<Entry>(Entry{std::move(results[i]), {}, site->id});
  }
  const Instant deadline = Clock::now() + kPatience;
  if (!co_await write_bodies(entries, deadline)) co_return std::nullopt;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i]->expires_at = deadline;
    if (!batch_.add(++arrivals_, {entries[i]}, rank_of(finished[i].lease))) co_return std::nullopt;
  }
  finished.clear();
  if (!co_await batch_.flush(deadline)) co_return std::nullopt;
  std::vector<Verdict> verdicts;
  verdicts.reserve(entries.size());
  for (const auto& entry : entries) {
    verdicts.push_back(entry->verdict);
    if (!entry->result.links.empty() && entry->verdict.outcome && entry->verdict.reason.empty())
      co_await add_links(*entry);
  }
  co_return verdicts;
}

Task<bool> Completer::write_bodies(std::span<const std::shared_ptr<Entry>> entries, Instant deadline) {
  const auto store = node_.settings->object_store();
  if (!store) co_return true;
  std::vector<storage::SnapshotBody> all;
  for (const auto& entry : entries) {
    for (Snapshot& one : entry->result.snapshots) {
      if (!one.body.gzip.empty())
        all.push_back({entry->result.lease.target, one.facts.device, one.facts.etag, &one.body});
    }
  }
  do {
    try {
      std::vector<Body*> changed;
      for (const auto& one : co_await node_.database.run(
               [&](storage::Connection& db) { return storage::without_unchanged(db, all); }))
        changed.push_back(one.body);
      co_return co_await node_.bodies.write_all(*store, changed, deadline);
    } catch (const std::runtime_error& error) {
      spdlog::debug("results wait for the database: {}", error.what());
    }
  } while (Clock::now() < deadline && co_await node_.loop.sleep(500ms));
  co_return false;
}

Task<> Completer::add_links(const Entry& entry) {
  const Result& result = entry.result;
  const auto add = [&, robots = link_rules_[entry.site].robots, site = entry.site](storage::Connection& db) {
    std::vector<UrlKey> allowed;
    std::ranges::copy_if(result.links, std::back_inserter(allowed), [&](const UrlKey& link) {
      return link.site == site && sitemap::robots_allow(robots, link.url);
    });
    return storage::add_links(db, site, result.lease.target, allowed);
  };
  try {
    if (co_await node_.database.run(add) > 0) node_.wakeups.announce(Topic::render);
  } catch (const std::runtime_error& error) {
    spdlog::warn("the links of {} wait for its next render: {}", result.url, error.what());
  }
}

Task<> Completer::store(const Batcher<std::uint64_t, Pending>::Jobs& jobs) {
  std::map<SiteId, std::vector<Entry*>> by_site;
  for (const auto& job : jobs) {
    Entry& entry = *job.payload.entry;
    // A result that could not be stored in time is dropped; its lease runs out and is offered again.
    if (entry.stored || entry.expires_at < Clock::now()) continue;
    if (entry.tries++ < kTriesTogether) {
      by_site[entry.site].push_back(&entry);
    } else {
      co_await store_alone(entry);
    }
  }
  for (const auto& [site, together] : by_site) {
    for (std::size_t at = 0; at < together.size(); at += kResultsPerTransaction)
      co_await store_together(
          std::span(together).subspan(at, std::min(kResultsPerTransaction, together.size() - at)));
  }
}

// A result that the database will not take must not hold up the others. It becomes its page's failure.
Task<> Completer::store_alone(Entry& entry) {
  const std::array<Entry*, 1> alone{&entry};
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
  entry.result.inputs = {};
  entry.result.failure = {RenderFailure::Kind::failed, one_line("it could not be stored: " + cause)};
  co_await store_together(alone);
}

Task<> Completer::store_together(std::span<Entry* const> entries) {
  std::vector<const Result*> results;
  results.reserve(entries.size());
  for (const Entry* entry : entries) results.push_back(&entry->result);
  const auto settings = node_.settings;
  const ResultPolicy policy{settings->render.verified_interval, settings->render.hold,
                            watches_sources(*settings), settings->probe.dry_run};
  auto stored = co_await node_.database.run([&](storage::Connection& db) {
    return storage::store_results(db, entries.front()->site, results, policy);
  });
  node_.pages_changed(stored.targets);
  prober_.publish(stored.fan_out);
  if (stored.due_soon) node_.wakeups.announce(Topic::render);
  if (stored.backlog_grew) node_.wakeups.announce(Topic::trigger);
  for (const Incident& incident : stored.began) {
    node_.metrics.incidents.Increment();
    spdlog::warn(
        "an incident began: page after page is worse in the same way ({}). Crawlers get the old snapshots "
        "until it is mended, render.hold has passed, or you run `prerenderd accept`",
        incident.worsening.reason);
  }
  for (const Incident& incident : stored.ended) {
    node_.metrics.incidents.Set(std::max(0.0, node_.metrics.incidents.Value() - 1));
    spdlog::info("the incident has ended ({})", incident.worsening.reason);
  }
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i]->verdict = std::move(stored.verdicts[i]);
    entries[i]->stored = true;
    report(*entries[i]);
  }
}

void Completer::report(const Entry& entry) {
  const Verdict& verdict = entry.verdict;
  const std::string& url = entry.result.url;
  auto& metrics = node_.metrics;
  if (!verdict.outcome) return metrics.lease_results_refused.Increment();
  if (verdict.site_in_trouble) claims_.note_result(*verdict.site_in_trouble, entry.site);
  if (verdict.pause) node_.wakeups.announce(Topic::cluster);
  metrics.renders(name_of(*verdict.outcome)).Increment();
  metrics.renders_saved.Increment(verdict.renders_saved);
  if (verdict.since_detection)
    metrics.detection_to_snapshot_seconds.Observe(Seconds(*verdict.since_detection).count());
  if (verdict.missed_change) {
    metrics.missed_changes.Increment();
    spdlog::info("{} changed with no probe seeing it, so {} keeps the routine interval", url,
                 entry.result.route);
    node_.wakeups.announce(Topic::trigger);
  }
  if (verdict.outcome == RenderOutcome::held)
    return spdlog::debug("the render of {} is held: {}", url, verdict.reason);
  if (!verdict.reason.empty()) {
    return spdlog::warn("the render of {} {}: {}", url,
                        verdict.outcome == RenderOutcome::failed ? "failed" : "was rejected", verdict.reason);
  }
  spdlog::debug("rendered {}: {}", url, name_of(*verdict.outcome));
  if (watches_sources(*node_.settings) && !node_.loop.stopping()) follow_up(entry);
}

// A probe straight after a render ties a rule's source to it, and shows which fields of a learned one are
// noise.
void Completer::follow_up(const Entry& entry) {
  if (repeated_shapes_.size() >= kMaxRememberedShapes) repeated_shapes_.clear();
  for (const auto& [source, reading] : entry.result.inputs.sources) {
    if (source.rule) {
      claims_.note_rule(*source.rule, reading.has_value());
      if (reading) continue;
      if (probes_.size() < kMaxProbesAfter) {
        probes_.spawn("probe", probe_after(entry.result.lease.target, source, entry.verdict.probed_before));
      } else {
        node_.metrics.probes_skipped.Increment();
      }
    } else if (repeating_.size() < kMaxRepeats && !repeating_.contains(source.id) &&
               (repeated_shapes_.insert(shape_id(source)).second ||
                std::ranges::find(entry.verdict.repeat, source.id) != entry.verdict.repeat.end())) {
      repeating_.insert(source.id);
      probes_.spawn("probe", repeat(source.id, shape_id(source)));
    }
  }
}

// Without a probe before it, this one cannot verify the page, but it still catches a value that has moved.
Task<> Completer::probe_after(TargetId target, SourceIdentity source, bool probed_before) {
  const SourceId id = source.id;
  if (!co_await prober_.probe_aside({std::move(source)}, probed_before ? 10s : 500ms) || !probed_before)
    co_return;
  if (!co_await prober_.flush()) co_return;
  const Duration interval = node_.settings->render.verified_interval;
  node_.pages_changed(co_await node_.database.run(
      [&](storage::Connection& db) { return storage::tie_baseline(db, target, id, interval); }));
}

Task<> Completer::repeat(SourceId source, ShapeId shape) {
  bool done = false;
  try {
    if (co_await node_.loop.sleep(kRepeatGap)) {
      auto found = co_await node_.database.run(
          [&](storage::Connection& db) { return storage::sources_by_id(db, {&source, 1}); });
      done = !found.empty() && co_await prober_.probe_aside(std::move(found[0]), 10s);
    }
  } catch (const std::runtime_error& error) {
    spdlog::debug("a source was not probed again: {}", error.what());
  }
  if (!done) repeated_shapes_.erase(shape);
  repeating_.erase(source);
}

}  // namespace prerenderd
