#pragma once

#include "scheduler/target/belief.h"
#include "scheduler/target/event.h"
#include "scheduler/target/result.h"

// The life of a target.
//
// A detection advances a target's generation and puts it in the backlog, where it stays until a trigger makes
// it due. A lease remembers the generation that it began with, and its result covers only that one, so a
// render that began before a change leaves the page outdated. Claims, triggers and detections are set-based
// SQL. What a result does is decided here, and nowhere else.
//
//                 detection                trigger, request
//      current ─────────────► outdated ───────────────────► due ◄──────────────┐
//       ▲   └───────────── its interval passes ─────────────►│                 │
//       │                                                    ▼ claim           │ backoff, or the next look
//       └────── believed, and nothing changed meanwhile ── leased ──► failed or held
//
// A failure keeps the snapshot and backs off. A result that is worse than a good snapshot, or that changed
// while a request failed, is held until belief.h says otherwise. Only a believed result touches snapshots,
// baselines and sources.

namespace prerenderd {

struct Target {
  TargetId id{};
  SiteId site{};
  bool listed = true;
  bool dropped = false;  // a sitemap listed it once
  double demand = 0;

  WallTime due_at{};
  double priority = priority::kRoutine;
  bool requeue = false;  // made due during a lease that cannot cover it
  Duration interval{};   // zero until the first render ends
  Duration routine{};    // what the interval is while it is not verified
  bool verified = false;

  std::optional<std::int64_t> lease;
  std::optional<WallTime> leased_at;
  std::optional<WallTime> lease_expires_at;
  bool probed_before = false;  // its rule's source was probed just before the lease began
  int attempts = 0;            // leases since the last result that was believed

  int generation = 0;
  int lease_generation = 0;
  int rendered_generation = 0;  // it is outdated while this is behind
  int withheld_generation = 0;  // the last that made the snapshot wrong
  std::optional<WallTime> detected_at;
  std::optional<WallTime> backlog_at;
  std::optional<double> backlog_rank;  // set while it needs a trigger

  std::optional<WallTime> rendered_from;  // when the stored render's lease was taken
  std::optional<WallTime> rendered_at;
  std::optional<WallTime> gone_since;
  bool not_html = false;
  std::optional<WallTime> failed_at;
  std::optional<std::string> failure;
};

// All that is stored of one page.
struct PageRows {
  Target target;
  std::vector<SnapshotFacts> snapshots;
  std::vector<Baseline> baselines;
  std::optional<Suspicion> suspicion;
};

struct Sources {
  std::map<SourceId, Source> rows;
  std::map<ShapeId, History> priors;
};

struct ResultPolicy {
  Duration verified_interval{};
  Duration hold{};
  bool probing = true;   // passes run and act on what they find
  bool dry_run = false;  // what renders saw may seed a source, but is no detection
};

enum class RenderOutcome { stored, unchanged, rejected, failed, held };
std::string_view name_of(RenderOutcome outcome);

// What became of a result, for its renderer, the metrics and the log.
struct Verdict {
  std::optional<RenderOutcome> outcome;  // nothing if the lease was wrong, expired or used
  std::string reason;                    // unless it was believed
  // Whether it shows that the site is in trouble or well, if it says anything new about that.
  std::optional<bool> site_in_trouble;
  std::optional<Duration> pause;  // the origin asked for one, and every render must keep it
  std::optional<Duration> since_detection;
  int renders_saved = 0;
  bool missed_change = false;  // its route loses the verified interval
  bool probed_before = false;
  std::vector<SourceId> repeat;  // sources to probe again soon
};

// What is to be written after a result.
struct Decision {
  PageRows page;
  Sources sources;  // those that the result touched
  std::vector<TargetId> summoned;
  std::optional<Incident> began;
  std::vector<Incident> ended;
  std::optional<Acceptance> accepted;
  std::vector<Event> events;
  Verdict verdict;
};

struct ResultContext {
  const Sources& sources;
  Evidence evidence;
  bool route_distrusted = false;
  ResultPolicy policy;
  WallTime now{};
};

// With a lease that is not good, the verdict has no outcome and nothing is to be written.
Decision on_result(const PageRows& page, const Result& result, const ResultContext& context);

}  // namespace prerenderd
