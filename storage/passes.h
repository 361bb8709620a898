#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scheduler/source/source.h"
#include "storage/postgres/connection.h"

// The state of the sweep, and the sources that its passes go through.
namespace prerenderd::storage {

struct SweptOrigin {
  std::string name;
  std::optional<Duration> urgent_in;  // the time until its first urgent source is due
};

struct SweepState {
  WallTime now{};
  std::optional<WallTime> started_at;
  bool ended = true;
  std::int64_t probed = 0;
  std::int64_t applied_rules = 0;  // a hash of those that every target has its source from
  std::int64_t applied_listings = 0;
  std::int64_t listings = 0;
  std::optional<std::string> tripped_rule;
  std::vector<SweptOrigin> origins;  // those that have sources
};

SweepState read_sweep(Connection& connection);
void note_rules_applied(Connection& connection, std::int64_t rules, std::int64_t listings);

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
  Duration since_read{};
  double demand = 0;
  std::optional<WallTime> probed_at;
};

struct OriginSample {
  std::size_t total = 0;
  std::vector<SourceEstimate> estimates;
};

// Ids are hashes, so the lowest are a random sample.
OriginSample sample_sources(Connection& connection, const std::string& origin);

// A place in one lane of an origin's sources, which are ordered by due time and id.
struct DueCursor {
  ProbeLane lane = ProbeLane::routine;
  std::string due_at = "-infinity";
  SourceId id{};
};

// Advances the cursor over at most `limit` sources that are due by `horizon` (by now, if there is none).
// Those that no page uses are deleted on the way. Nothing at the end.
std::optional<std::vector<DueSource>> next_due_sources(Connection& connection, const std::string& origin,
                                                       std::optional<WallTime> horizon, DueCursor& cursor,
                                                       std::size_t limit);
// They stay marked as taken until a probe reschedules them.
std::vector<DueSource> take_urgent_sources(Connection& connection, const std::string& origin,
                                           std::size_t limit);
// Offers again those that were taken by a pass which was cut short.
void return_urgent_sources(Connection& connection, const std::string& origin);

std::vector<DueSource> sources_by_id(Connection& connection, std::span<const SourceId> ids);

// In the order of their ids, after `after`.
std::vector<DueSource> sources_of_rule(Connection& connection, const std::string& rule, SourceId after,
                                       std::size_t limit);
// The daily budgets of metered origins. A source that finds its origin's spent is put off until tomorrow.
void set_budget(Connection& connection, const std::string& origin, std::size_t sources);
void forget_budgets(Connection& connection, std::span<const std::string> but);
bool spend_probe(Connection& connection, const std::string& origin, SourceId source);

struct CanaryState {
  Duration since_probe{};  // or since the rule was first seen
  std::optional<Duration> since_trip;
  std::optional<WallTime> tripped_at;
};

CanaryState read_canary(Connection& connection, const std::string& rule);
// After a trip, the rule's pages are checked before they are served.
void note_canary(Connection& connection, const std::string& rule, bool tripped);
void end_trip(Connection& connection, const std::string& rule);

}  // namespace prerenderd::storage
