#include "daemon/probe/prober.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "scheduler/base/text.h"
#include "scheduler/render/traffic.h"
#include "scheduler/source/rule_source.h"
#include "scheduler/source/sighting.h"
#include "scheduler/url/url.h"
#include "storage/triggers.h"

namespace prerenderd {
namespace {

constexpr std::size_t kCapacity = 2000;
// Reading less than this is quicker than handing it to a thread.
constexpr std::size_t kReadOnLoopBytes = 4096;
// Someone is waiting for a probe on the side share.
constexpr Duration kAsideTimeout = 3s;

std::optional<Reading> read(const Rule* rule, const http::Fetched& fetched) {
  const Answer answer{fetched.status, http::header(fetched.headers, "content-type"), fetched.body,
                      http::header(fetched.headers, "location")};
  if (rule != nullptr) return read_by_rule(*rule, answer, fetched.headers);
  auto fields = learned_fields(answer);
  return fields ? std::optional(with_validators({std::move(*fields)}, fetched.headers)) : std::nullopt;
}

}  // namespace

Prober::Prober(Node& node)
    : node_(node),
      batch_(node, "detections", kCapacity, 50ms, [this](const auto& jobs) { return record(jobs); }) {}

void Prober::Pending::merge(Pending later) {
  // A failure or a 304 says less than an answer that was read.
  if (later.probe.result >= probe.result)
    std::tie(probe, sent_at) = std::pair(std::move(later.probe), later.sent_at);
  if (later.options.tally) options.tally = std::move(later.options.tally);
  if (later.options.reschedule) options.reschedule = std::move(later.options.reschedule);
}

Task<Probe> Prober::ask(storage::DueSource source, std::optional<Duration> timeout) {
  const auto settings = node_.settings;
  const auto& rules = settings->probe.rules;
  const auto named = std::ranges::find(rules, source.identity.rule, &Rule::name);
  const Rule* rule = named != rules.end() ? &*named : nullptr;
  if (source.identity.rule && rule == nullptr) co_return Probe{};

  SourceRequest& request = source.identity.request;
  http::Fetch fetch{.method = request.method,
                    .url = request.url,
                    .headers = rule != nullptr ? rule_headers(*rule) : request.headers,
                    .body = request.body,
                    .timeout = std::min(settings->probe.timeout, timeout.value_or(Duration::max())),
                    .max_bytes = kMaxSourceBytes};
  // Validators vouch for the bytes, and an edited rule reads the same bytes anew.
  const bool conditional = request.method == "GET" &&
                           source.rule_hash == (rule != nullptr ? rule_hash(*rule) : 0) &&
                           !(source.etag.empty() && source.last_modified.empty());
  if (conditional && !source.etag.empty()) {
    fetch.headers.emplace_back("if-none-match", source.etag);
  } else if (conditional) {
    fetch.headers.emplace_back("if-modified-since", source.last_modified);
  }

  const http::Fetched fetched = co_await node_.origins.fetch(std::move(fetch));
  if (fetched.ok() && fetched.status == 304 && conditional) co_return Probe{Probe::Result::not_modified};
  std::optional<Reading> reading;
  if (fetched.ok() && fetched.body.size() <= kReadOnLoopBytes) {
    reading = read(rule, fetched);
  } else if (fetched.ok()) {
    reading = co_await node_.cpu.run([&] { return read(rule, fetched); });
  }
  if (reading) co_return Probe{Probe::Result::read, std::move(*reading)};
  const bool unreadable = fetched.ok() && Answer{fetched.status}.ok();
  const std::string failure = unreadable     ? "the answer holds none of the watched fields"
                              : fetched.ok() ? fmt::format("status {}", fetched.status)
                                             : one_line(fetched.error);
  spdlog::debug("the probe of {} failed: {}", for_reason(request.url), failure);
  // An outage passes. Any other failure of a rule is likely a mistake in it.
  const bool mistaken = rule != nullptr && fetched.ok() && fetched.status < 500 && fetched.status != 429;
  if (mistaken && Clock::now() >= warn_again_at_[rule->name]) {
    warn_again_at_[rule->name] = Clock::now() + 1h;
    spdlog::warn("the rule {} cannot read {}: {}", rule->name, for_reason(request.url), failure);
  }
  co_return Probe{.failure = failure};
}

Task<bool> Prober::probe(storage::DueSource source, ProbeOptions options) {
  const SourceId id = source.identity.id;
  const Instant sent_at = Clock::now();
  Probe probe = co_await ask(std::move(source), options.timeout);
  const bool answered = probe.result != Probe::Result::failed;
  // A probe that the stop cut short says nothing about its source.
  if (!answered && node_.loop.stopping()) co_return false;
  if (++unflushed_ >= kCapacity) co_await flush();
  co_return batch_.add(id, {std::move(probe), sent_at, std::move(options)}) && answered;
}

Task<bool> Prober::side_turn(std::string url, Duration patience) {
  try {
    if (co_await node_.origins.turn(std::string(origin_of(url)), Share::side, patience)) co_return true;
  } catch (const std::runtime_error& error) {
    spdlog::debug("no turn for a probe: {}", error.what());
  }
  node_.metrics.probes_skipped.Increment();
  co_return false;
}

Task<bool> Prober::probe_aside(SourceIdentity source, Duration patience) {
  if (!co_await side_turn(source.request.url, patience)) co_return false;
  co_return co_await probe({std::move(source)}, {.timeout = kAsideTimeout});
}

Task<> Prober::record(const Batcher<SourceId, Pending>::Jobs& jobs) {
  unflushed_ = 0;
  const auto settings = node_.settings;
  auto recorded = co_await node_.database.run([&](storage::Connection& db) {
    std::vector<storage::ProbeRecord> records;
    records.reserve(jobs.size());
    for (const auto& job : jobs) {
      records.push_back({job.key, job.payload.probe,
                         std::chrono::floor<Duration>(Clock::now() - job.payload.sent_at),
                         job.payload.options.reschedule});
    }
    return storage::record_probes(db, std::move(records), settings->probe.dry_run,
                                  settings->render.verified_interval);
  });

  std::set<SourceId> canaries;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const ProbeOutcome outcome = recorded.outcomes[i];
    node_.metrics.probes(name_of(outcome)).Increment();
    if (const auto& tally = jobs[i].payload.options.tally) {
      tally->compared += outcome == ProbeOutcome::changed || outcome == ProbeOutcome::unchanged ? 1 : 0;
      tally->changed += outcome == ProbeOutcome::changed ? 1 : 0;
      canaries.insert(jobs[i].key);
    }
  }
  std::vector<TargetId> at_once;
  std::erase_if(recorded.spread.detections, [&](const storage::Detection& detection) {
    if (canaries.contains(detection.source)) at_once.push_back(detection.target);
    return canaries.contains(detection.source);
  });
  publish(recorded.spread);
  if (at_once.empty()) co_return;
  try {
    const auto done = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::trigger(db, at_once, false); });
    node_.metrics.triggers("done").Increment(static_cast<double>(done));
    node_.wakeups.announce(Topic::render);
  } catch (const std::runtime_error&) {
    // They are still in the backlog, where the drain finds them.
    node_.metrics.triggers("failed").Increment(static_cast<double>(at_once.size()));
  }
}

void Prober::publish(const storage::Spread& spread) {
  node_.pages_changed(spread.touched);
  const bool queued = spread.detections.empty() || (submit && submit(spread.detections));
  if (!queued || spread.unfinished) node_.wakeups.announce(Topic::trigger);
  // A lost verified interval can make a page due.
  if (spread.touched.size() > spread.detections.size()) node_.wakeups.announce(Topic::render);
}

}  // namespace prerenderd
