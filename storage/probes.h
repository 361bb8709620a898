#pragma once

#include <functional>
#include <span>
#include <vector>

#include "scheduler/source/source_state.h"
#include "storage/spread.h"

namespace prerenderd::storage {

struct ProbeRecord {
  SourceId source{};
  Probe probe;
  Duration age{};  // since it was sent; sets probe.sent_at by the database's clock
  // Gives the source's next due time, for a probe that is part of a pass.
  std::function<WallTime(const SourceState&, WallTime now)> reschedule;
};

struct RecordedProbes {
  std::vector<ProbeOutcome> outcomes;  // in the order given
  Spread spread;
};

// Stores the answers and marks the changed sources' targets outdated, in one transaction.
RecordedProbes record_probes(Connection& connection, std::vector<ProbeRecord> probes, bool dry_run,
                             Duration verified_interval);

// Ties the baselines of targets that were probed both before and after their render, with no change between.
std::vector<TargetId> tie_targets(Connection& connection, std::span<const TargetId> targets,
                                  Duration verified_interval);

}  // namespace prerenderd::storage
