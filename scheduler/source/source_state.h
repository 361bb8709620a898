#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "scheduler/base/ids.h"
#include "scheduler/base/time.h"
#include "scheduler/source/exchange.h"
#include "scheduler/source/fields.h"
#include "scheduler/source/value_order.h"

// What a probe or a render does to a source.
namespace prerenderd {

using FieldNames = std::set<std::string>;

// is_verifiable() in the schema has the same two numbers.
inline constexpr int kFailuresUntilUnverified = 3;
inline constexpr int kRendersUntilNoisy = 3;

// What a source is, which never changes.
struct SourceIdentity {
  SourceId id{};
  SourceRequest request;
  std::optional<std::string> rule;
  std::optional<std::string> shape;
  bool shell = false;
};

// One answer of a source.
struct Reading {
  Fields fields;
  std::int64_t rule_hash = 0;
  bool withholds = false;
  std::string etag;
  std::string last_modified;
};

struct SourceState {
  SourceId id{};
  std::optional<std::int64_t> shape_id;
  std::optional<std::int64_t> fingerprint;
  Reading last;  // its fields are loaded only where they are needed
  int version = 0;
  int failures = 0;
  int noisy_renders = 0;
  int disagreements = 0;  // probes in a row that found their own last answer after a render saw another
  int repeats = 0;        // renders since the last probe that saw only `unprobed` fields move again
  std::optional<WallTime> probed_at;
  std::optional<WallTime> changed_at;
  std::optional<WallTime> noisy_until;
  ChangeEvidence evidence;
  bool shell = false;
  Fields streaks;   // for how many probes in a row each field has differed
  Fields unprobed;  // fields that renders saw move since the last probe, with the values it found
  Fields shown;     // noise that is not masked here, with the id of a target whose snapshot it moved

  // To be written.
  bool rewritten = false;  // last.fields
  bool spread = false;     // its targets must hear of a change, or of its health
  std::optional<std::vector<FieldChange>> change;
  std::optional<WallTime> due_at;
  std::optional<std::string> url;
  std::optional<std::string> failure;
};

enum class ProbeOutcome { seeded, unchanged, changed, rebaselined, failed };
std::string_view name_of(ProbeOutcome outcome);

struct Probe {
  enum class Result { failed, not_modified, read };
  Result result = Result::failed;
  Reading reading;
  WallTime sent_at{};
  std::string failure;  // why it failed
};

ProbeOutcome apply_probe(SourceState& source, const Probe& probe, const FieldNames& masked, bool dry_run,
                         WallTime now);

// The fields that have differed on so many probes in a row that it counts as evidence of noise.
// One night on which every product's stock moves is no such evidence.
FieldNames restless_fields(const SourceState& source);

struct Sighted {
  bool behind = false;  // the source moved on during the render, so the snapshot is outdated already
  FieldNames differed;  // unmasked fields in which the render's answer was news
};

// `seen` is null if the render did not show what the source answered.
Sighted apply_sighting(SourceState& source, const Reading* seen, const FieldNames& masked, WallTime leased_at,
                       WallTime now);

// What one render shows about the fields of one of its sources.
struct Rendered {
  TargetId target{};
  FieldNames moved;  // since the page's last render
  bool snapshot_changed = false;
  bool other_cause = false;  // another source may account for that
};

// Gives the fields to mask.
FieldNames judge_noise(SourceState& source, const Rendered& rendered, const FieldNames& suspects,
                       WallTime now);

}  // namespace prerenderd
