#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scheduler/source/source_state.h"
#include "storage/postgres/connection.h"

// The state of the sweep, and the sources that its passes go through.
namespace prerenderd::storage {

struct SweepState {
  WallTime now{};
  std::optional<WallTime> started_at;
  bool ended = true;
  std::int64_t probed = 0;
  std::int64_t bound_rules = 0;
  std::int64_t bound_listings = 0;
  std::int64_t listings = 0;
  bool has_sources = false;
  bool hinted = false;
  std::vector<std::string> tripped_rules;
};

SweepState read_sweep(Connection& connection, std::span<const std::string> origins);
void note_bound(Connection& connection, std::int64_t rules, std::int64_t listings);
// Starts a pass now, with a fresh trigger budget.
WallTime begin_pass(Connection& connection);
void note_progress(Connection& connection, std::int64_t total, std::int64_t probed);
// Gives how long the pass took.
Duration end_pass(Connection& connection);
void renew_budget(Connection& connection);

// All that a probe needs to know of a source.
struct DueSource {
  SourceIdentity identity;
  std::int64_t rule_hash = 0;
  std::string etag;
  std::string last_modified;
  double demand = 0;
  std::optional<WallTime> probed_at;
};

struct OriginSample {
  std::size_t total = 0;
  std::vector<SourceEstimate> estimates;
};

// Ids are hashes, so the lowest are a random sample.
OriginSample sample_sources(Connection& connection, const std::string& origin);

// The due time of a source whose hint a pass has taken. One that waits is due a second earlier, at 'epoch'.
inline constexpr const char* kHintTaken = "1970-01-01 00:00:01+00";

// A place in an origin's sources, which are ordered by due time and id.
struct DueCursor {
  std::string due_at = kHintTaken;  // past the hints
  SourceId id{INT64_MAX};
};

// Advances the cursor over at most `limit` sources that are due by `horizon` (by now, if there is none).
// Those that no page uses are deleted on the way. Nothing at the end.
std::optional<std::vector<DueSource>> next_due_sources(Connection& connection, const std::string& origin,
                                                       std::optional<WallTime> horizon, DueCursor& cursor,
                                                       std::size_t limit);
// They stay marked as taken until a probe reschedules them.
std::vector<DueSource> take_hinted_sources(Connection& connection, const std::string& origin,
                                           std::size_t limit);
// Offers again the hints that were taken by a pass which was cut short.
void return_hints(Connection& connection, std::span<const std::string> origins);
// In the order of their ids, after `after`.
std::vector<DueSource> sources_of_rule(Connection& connection, const std::string& rule, SourceId after,
                                       std::size_t limit);
std::optional<WallTime> last_probed(Connection& connection, SourceId source);

}  // namespace prerenderd::storage
