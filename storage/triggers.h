#pragma once

#include <span>
#include <vector>

#include "storage/spread.h"

namespace prerenderd::storage {

// Makes changed targets due and commits their baselines, as one statement. Gives how many still needed it.
// With `budgeted`, they are counted against the pass.
std::size_t trigger(Connection& connection, std::span<const TargetId> targets, bool budgeted);

struct DrainWork {
  bool spreading = false;
  bool invalidations = false;
  bool backlog = false;
  bool distrust = false;
};
// One cheap look, which is all that an idle drain does.
DrainWork find_drain_work(Connection& connection);

// Targets that need a trigger, most requested first.
std::vector<Detection> read_backlog(Connection& connection, std::size_t limit);

// Budgeted triggers since the present pass began.
int triggered_in_pass(Connection& connection);

}  // namespace prerenderd::storage
