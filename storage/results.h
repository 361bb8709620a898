#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scheduler/source/sighting.h"
#include "scheduler/target/lease.h"
#include "scheduler/target/snapshot.h"
#include "storage/spread.h"

namespace prerenderd::storage {

struct Result {
  LeaseToken lease;
  std::vector<Snapshot> snapshots;
  std::optional<RenderFailure> failure;
  Duration routine_interval{};
  std::string route;
  std::vector<Sighting> sources;
  bool tied = false;  // `sources` are all that the page read, and each was seen
  std::vector<FailedSource> failed_sources;
  std::string doubt;  // see Render
};

enum class RenderOutcome { stored, unchanged, rejected, failed };

struct Verdict {
  std::optional<RenderOutcome> outcome;  // nothing if the lease was wrong, expired or used
  std::string reason;                    // of a rejection or failure
  bool failed_before = false;
  std::optional<Duration> since_detection;
  int renders_saved = 0;
  bool missed_change = false;
  bool probed_before = false;
};

struct StoredResults {
  std::vector<Verdict> verdicts;  // in the order given
  std::vector<TargetId> targets;  // logged to page_changes
  Spread spread;                  // other pages of the sources whose change a render was first to see
  bool due_again = false;
  bool backlog_grew = false;
};

struct ResultOptions {
  Duration verified_interval{};
  bool dry_run = false;  // what renders saw may seed a source, but is no detection
};

// Snapshots, schedule and baselines of all the results, in one transaction.
StoredResults store_results(Connection& connection, std::span<const Result* const> results,
                            const ResultOptions& options);

}  // namespace prerenderd::storage
