#pragma once

#include <vector>

#include "scheduler/base/ids.h"
#include "storage/postgres/connection.h"

// Housekeeping that any node may do, in bounded steps.
namespace prerenderd::storage {

inline constexpr std::size_t kRetiredPerStep = 1000;

// Deletes unlisted targets that nobody asked for within `unasked`, or that have been gone for `gone`.
std::vector<TargetId> retire_targets(Connection& connection, Duration unasked, Duration gone);

// Deletes what has served its time: events, incidents, dead nodes, old counts and the like.
void prune(Connection& connection);

}  // namespace prerenderd::storage
