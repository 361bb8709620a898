#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/base/ids.h"
#include "scheduler/base/time.h"
#include "scheduler/source/answer.h"
#include "scheduler/source/fields.h"
#include "scheduler/source/value_order.h"

// The life of a source.
//
// A source keeps its last reading, whether a probe or a render made it. A reading that differs is a change:
// the version advances, and every page whose baseline is older is outdated. A failed probe stores nothing. A
// source is healthy, and so lets its pages be verified, while probes work and none of it is throttled.
//
//              first reading              reading differs: version + 1
//   unread ─────────────────► healthy ◄──────────────────────────────┐
//                              ▲   │ └───────────────────────────────┘
//            a probe succeeds  │   │  three failed probes, three disputes, or a throttled field
//                              └ unhealthy
//
// Noise is handled by one history for each field that has moved. Every move adds to its restlessness, a move
// within seconds of the last reading adds more, and a probe that finds it still halves it. A move of a calm
// field is a change at once. For a restless one, renders decide. If two renders of a page saw different
// values and made the same snapshot, it is hidden and its moves are masked. If the snapshot moved with it, it
// is shown, and its moves count once a day. No move is forgotten: when a field calms down, the last one
// counts.
//
//             moves again and again            renders
//   calm ───────────────────────► restless ──┬──────────► hidden: masked
//     ▲                                      └──────────► shown: throttled
//     └────────── probes find it still ──────────────────────┘
//
// Sources of one shape share a prior, so that a million products learn their timestamp once.

namespace prerenderd {

// The numbers are stored.
enum class SourceKind {
  rule = 0,
  learned = 1,   // data or a script
  document = 2,  // of one page
  // A document with next to no text, shared by the pages that have the same. Each probe asks for another.
  shell = 3,
  // The same, read for its scripts and styles alone, where a rule watches the rest of the document.
  assets = 4,
};

// What a source is, which never changes.
struct SourceIdentity {
  SourceId id{};
  SourceKind kind = SourceKind::learned;
  SourceRequest request;
  std::optional<std::string> rule;
  std::optional<std::string> shape;
  std::optional<Credentials> credentials;
};

// What a probe or a render saw of a source.
struct Reading {
  Fields fields;
  std::int64_t rule_hash = 0;
  bool withholds = false;  // a change makes snapshots wrong, not just old
  std::string etag;
  std::string last_modified;
  Fields list_sums;  // by field; see ListSums

  bool operator==(const Reading&) const = default;
};

// Eight probes in a row make a field restless, or two readings that each came within seconds of the last. One
// night on which every product changes is a single move.
inline constexpr int kRestless = 8;

struct FieldHistory {
  enum class Effect { unknown, hidden, shown };

  int restlessness = 0;
  Effect effect = Effect::unknown;
  std::optional<TargetId> judged_by;      // the page whose renders showed the effect
  int undecided = 0;                      // renders in a row that could not tell
  std::optional<std::string> moved_from;  // the value that the present version stands for, if it has moved

  bool restless() const;
  bool operator==(const FieldHistory&) const = default;
};

using History = std::map<std::string, FieldHistory>;

// Which queue of a pass a source waits in. The numbers are stored.
enum class ProbeLane {
  routine = 0,
  first = 1,   // it has not had a turn yet
  urgent = 2,  // a sitemap hinted at a change, or the last probe needs a second
  taken = 3,   // it was urgent, and a pass is about to probe it
};

struct Source {
  SourceId id{};
  SourceKind kind = SourceKind::learned;
  std::optional<ShapeId> shape;
  std::string url;
  std::optional<Reading> last;
  int version = 0;
  std::vector<FieldChange> last_change;
  History history;
  int failures = 0;  // probes in a row
  std::string failure;
  int disputes = 0;                   // renders that saw again what probes do not
  int strays = 0;                     // pages in a row that no longer had this shell
  bool missed = false;                // a page was stored without it, and waits for it to work again
  std::optional<WallTime> probed_at;  // with success
  std::optional<WallTime> read_at;    // in full, with no validator to trust
  std::optional<WallTime> changed_at;
  ChangeEvidence evidence;
  ProbeLane lane = ProbeLane::first;
  WallTime due_at{};

  // Why its pages cannot be verified, as a phrase. Nothing if it is healthy.
  std::optional<std::string> ailment() const;
  bool operator==(const Source&) const = default;
};

inline constexpr int kFailuresUntilUnhealthy = 3;

// How long a validator is trusted. Builds with fixed file times keep their ETag through a deploy.
inline constexpr Duration kValidatorTrust = 24h;

enum class ProbeOutcome { seeded, unchanged, changed, rebaselined, failed };
std::string_view name_of(ProbeOutcome outcome);

struct Probe {
  // In the order of how much they say.
  enum class Result {
    failed,
    lapsed,  // the server no longer knows something that a render would give it again
    not_modified,
    read,
  };

  Result result = Result::failed;
  Reading reading;
  WallTime sent_at{};
  std::string failure;  // why it failed
};

struct ProbeContext {
  WallTime now{};
  bool dry_run = false;
  std::optional<std::string> next_candidate;  // another page with this shell
};

// What is to be written after a probe.
struct Probed {
  Source source;
  History prior;
  ProbeOutcome outcome = ProbeOutcome::failed;
  bool fan_out = false;                // its pages must hear of a change, or of its health
  std::optional<TargetId> stray_page;  // has changed, although its shell has not
  bool renew = false;                  // one of its pages must be rendered, to get new credentials
};

Probed on_probe(Source source, History prior, const Probe& probe, const ProbeContext& context);

// What a page's snapshot accounts for of one source.
struct Baseline {
  SourceId source{};
  std::optional<int> version;  // nothing: the snapshot was made without it
  std::int64_t rule_hash = 0;
  bool tied = false;  // the render is known to have seen that version
  Fullness fullness = Fullness::empty;
  Fields moving;            // the values that the render saw of fields with a history
  std::int64_t steady = 0;  // a hash of the others

  bool operator==(const Baseline&) const = default;
};

// How a render's reading differs from the one before it, of the same page.
struct Moves {
  std::vector<std::string> restless;
  bool others = false;
};

struct RenderReading {
  Baseline baseline;
  Moves moves;
  bool behind = false;  // the source moved on during the render, so the snapshot is outdated already
};

// Applies what a render that began at `began` saw. `reading` is null if that is not known.
RenderReading on_render(Source& source, const History& prior, const Reading* reading, const Baseline* before,
                        WallTime began, WallTime now);

// What two renders of one page show about the restless fields that moved between them.
struct Trial {
  TargetId page{};
  Moves moves;
  bool snapshot_moved = false;
  bool other_cause = false;  // another source may account for that
};

void on_trial(Source& source, History& prior, const Trial& trial, const Baseline& before);

// Whether another probe, soon, would help to tell noise from change.
bool wants_repeat(const Source& source);

// Whether its pages must hear of the step from `before` to `after`.
bool needs_fan_out(const Source& before, const Source& after);

// Whether a reading says that the credentials were refused.
bool is_denied(const Fields& fields);

}  // namespace prerenderd
