#include "daemon/probe/prober.h"

#include <spdlog/spdlog.h>

#include "scheduler/base/text.h"
#include "scheduler/render/traffic.h"
#include "scheduler/source/learned_source.h"
#include "scheduler/source/rule_source.h"
#include "scheduler/url/url.h"
#include "storage/backlog.h"
#include "storage/claims.h"

namespace prerenderd {
namespace {

constexpr std::size_t kCapacity = 2000;
// Reading less than this is quicker than handing it to a thread.
constexpr std::size_t kReadOnLoopBytes = 4096;
// One render renews the credentials of many sources. This is just short of the wait for their second probe.
constexpr Duration kRenewalGap = 4s;

std::optional<Reading> read(const Rule* rule, SourceKind kind, const http::Fetched& fetched) {
  const Answer answer = answer_of(fetched.status, fetched.headers, fetched.body);
  return rule != nullptr ? read_by_rule(*rule, answer, fetched.headers)
                         : read_learned(kind, answer, fetched.headers);
}

std::string failure_of(const http::Fetched& fetched) {
  const Answer answer = answer_of(fetched.status, fetched.headers, fetched.body);
  if (!fetched.ok()) return one_line(fetched.error);
  if (answer.from_firewall) return "a firewall answered";
  return answer.ok() ? "the answer holds none of the watched fields"
                     : fmt::format("status {}", fetched.status);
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

// A browser follows the redirects of data, and the page never sees them. Those of a document are its answer.
Task<http::Fetched> Prober::send(const SourceIdentity& source, http::Fetch fetch) {
  for (int hop = 0;; ++hop) {
    http::Fetched fetched = co_await node_.origins.fetch(fetch);
    if (source.kind != SourceKind::learned || fetch.method == "POST" || hop == kMaxFollowedRedirects)
      co_return fetched;
    auto next = followed_redirect(fetch.url, answer_of(fetched.status, fetched.headers, ""));
    if (!next) co_return fetched;
    fetch.url = std::move(*next);
  }
}

Task<std::optional<Probe>> Prober::ask(storage::DueSource source, std::optional<Duration> timeout) {
  const auto settings = node_.settings;
  const SourceIdentity& identity = source.identity;
  const auto& rules = settings->probe.rules;
  const auto named = std::ranges::find(rules, identity.rule, &Rule::name);
  const Rule* rule = named != rules.end() ? &*named : nullptr;
  if (identity.rule && rule == nullptr) co_return Probe{};

  if (std::exchange(reaches_from_, settings) != settings) reaches_ = reaches_of(*settings);
  const std::string origin(origin_of(identity.request.url));
  const Reach reach = reaches_.of(origin);
  const auto spend = [&](storage::Connection& db) { return storage::spend_probe(db, origin, identity.id); };
  if (reach == Reach::none || (reach == Reach::metered && !co_await node_.database.run(spend)))
    co_return std::nullopt;

  SourceRequest request = with_credentials(identity.request, identity.credentials.value_or(Credentials{}));
  http::Fetch fetch{.method = request.method,
                    .url = std::move(request.url),
                    .headers = rule != nullptr ? rule_headers(*rule) : std::move(request.headers),
                    .body = std::move(request.body),
                    .timeout = std::min(settings->probe.timeout, timeout.value_or(Duration::max())),
                    .max_bytes = kMaxSourceBytes,
                    .public_only = reach != Reach::named};
  // Validators vouch for the bytes, and an edited rule reads the same bytes anew.
  const bool conditional = fetch.method == "GET" && identity.kind < SourceKind::shell &&
                           source.since_read < kValidatorTrust &&
                           source.rule_hash == (rule != nullptr ? rule_hash(*rule) : 0) &&
                           !(source.etag.empty() && source.last_modified.empty());
  if (conditional && !source.etag.empty()) {
    fetch.headers.emplace_back("if-none-match", source.etag);
  } else if (conditional) {
    fetch.headers.emplace_back("if-modified-since", source.last_modified);
  }

  const http::Fetched fetched = co_await send(identity, std::move(fetch));
  if (fetched.ok() && fetched.status == 304 && conditional) co_return Probe{Probe::Result::not_modified};
  std::optional<Reading> reading;
  if (fetched.ok() && fetched.body.size() <= kReadOnLoopBytes) {
    reading = read(rule, identity.kind, fetched);
  } else if (fetched.ok()) {
    reading = co_await node_.cpu.run([&] { return read(rule, identity.kind, fetched); });
  }
  if (reading) co_return Probe{Probe::Result::read, std::move(*reading)};
  const std::string failure = failure_of(fetched);
  note_failure(rule, for_reason(identity.request.url), fetched, failure);
  const bool lapsed = asks_for_query_text({.body = fetched.body});
  co_return Probe{.result = lapsed ? Probe::Result::lapsed : Probe::Result::failed, .failure = failure};
}

void Prober::note_failure(const Rule* rule, const std::string& url, const http::Fetched& fetched,
                          const std::string& why) {
  spdlog::debug("the probe of {} failed: {}", url, why);
  // An outage passes. Any other failure of a rule is likely a mistake in it.
  const bool mistaken = rule != nullptr && fetched.ok() && fetched.status < 500 && fetched.status != 429;
  if (!mistaken || Clock::now() < warn_again_at_[rule->name]) return;
  warn_again_at_[rule->name] = Clock::now() + 1h;
  spdlog::warn("the rule {} cannot read {}: {}", rule->name, url, why);
}

Task<bool> Prober::probe(storage::DueSource source, ProbeOptions options) {
  const SourceId id = source.identity.id;
  std::string renewal = source.identity.credentials
                            ? std::to_string(static_cast<std::int64_t>(source.identity.credentials->id))
                            : std::string(origin_of(source.identity.request.url));
  const Instant sent_at = Clock::now();
  std::optional<Probe> probe = co_await ask(std::move(source), options.timeout);
  const bool answered = probe && probe->result > Probe::Result::lapsed;
  // A probe that the stop cut short says nothing about its source.
  if (!probe || (!answered && node_.loop.stopping())) co_return false;
  if (++unflushed_ >= kCapacity) co_await flush();
  co_return batch_.add(id, {std::move(*probe), sent_at, std::move(options), std::move(renewal)}) && answered;
}

Task<bool> Prober::turn(std::string url, Share share, Duration patience) {
  try {
    if (co_await node_.origins.turn(std::string(origin_of(url)), share, patience)) co_return true;
  } catch (const std::runtime_error& error) {
    spdlog::debug("no turn for a probe: {}", error.what());
  }
  node_.metrics.probes_skipped.Increment();
  co_return false;
}

Task<bool> Prober::probe_aside(storage::DueSource source, Duration patience) {
  if (!co_await turn(source.identity.request.url, Share::side, patience)) co_return false;
  co_return co_await probe(std::move(source), {.timeout = kAsideTimeout});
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
  std::erase_if(recorded.fan_out.detections, [&](const storage::Detection& detection) {
    if (canaries.contains(detection.source)) at_once.push_back(detection.target);
    return canaries.contains(detection.source);
  });
  publish(recorded.fan_out);
  if (recorded.urgent) node_.wakeups.announce(Topic::probe);
  if (!at_once.empty()) co_await trigger_at_once(std::move(at_once));
  for (const SourceId source : recorded.to_renew)
    co_await renew(source,
                   std::ranges::find(jobs, source, [](const auto& job) { return job.key; })->payload.renewal);
}

Task<> Prober::renew(SourceId source, std::string renewal) {
  std::erase_if(renewing_until_, [](const auto& pair) { return pair.second <= Clock::now(); });
  if (node_.settings->probe.dry_run || !renewing_until_.emplace(renewal, Clock::now() + kRenewalGap).second)
    co_return;
  try {
    co_await node_.database.run([&](storage::Connection& db) { storage::render_a_page_of(db, source); });
    node_.wakeups.announce(Topic::render);
  } catch (const std::runtime_error& error) {
    spdlog::debug("no render for new credentials: {}", error.what());
  }
}

Task<> Prober::trigger_at_once(std::vector<TargetId> targets) {
  try {
    const auto done = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::trigger(db, targets, false); });
    node_.metrics.triggers("done").Increment(static_cast<double>(done));
    node_.wakeups.announce(Topic::render);
  } catch (const std::runtime_error&) {
    // They are still in the backlog, where the drain finds them.
    node_.metrics.triggers("failed").Increment(static_cast<double>(targets.size()));
  }
}

void Prober::publish(const storage::FanOut& fan_out) {
  if (fan_out.touched_any) node_.all_pages_changed();
  node_.pages_changed(fan_out.touched);
  const bool queued = fan_out.detections.empty() || (submit && submit(fan_out.detections));
  if (!queued || fan_out.unfinished) node_.wakeups.announce(Topic::trigger);
  // A lost verified interval can make a page due.
  if (fan_out.touched.size() > fan_out.detections.size()) node_.wakeups.announce(Topic::render);
}

}  // namespace prerenderd
