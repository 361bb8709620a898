#pragma once

#include "scheduler/base/ids.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Carries what happened to sources to their targets, a bounded number at a time.
//
// Lookups compare a page's baselines with its sources, so a change counts at once, and its fan-out is needed
// only to have pages rendered that nobody asks for. Past its first step it is therefore paced: it goes on
// while its site's backlog is short, and writes pages no faster than they are triggered. A later change does
// not send it back to its start, which would keep it from ever reaching its last pages. News of a source's
// health reaches pages by the fan-out alone, and is not paced.

// A target that a change has just made outdated.
struct Detection {
  TargetId target{};
  SourceId source{};
  float demand = 0;
};

struct FanOut {
  std::vector<Detection> detections;
  std::vector<TargetId> touched;  // those, and targets whose interval moved; they have their event
  bool unfinished = false;
  bool touched_any = false;  // a change has more pages than one step reaches
};

// Begins the fan-out of sources that this transaction has locked. `pages` changed while their source did not.
FanOut fan_out(Connection& connection, std::span<const SourceId> sources, std::span<const Detection> pages,
               Duration verified_interval);

// One transaction of what earlier ones left.
FanOut continue_fan_outs(Connection& connection, Duration verified_interval);

// Gives or takes the verified interval as is due, and returns the targets for which it changed.
std::vector<TargetId> reverify(Connection& connection, std::span<const TargetId> targets,
                               Duration verified_interval);

// Takes the verified interval from some more pages of a distrusted route. Nothing when none is left.
std::optional<std::vector<TargetId>> apply_distrust(Connection& connection, Duration verified_interval);

}  // namespace prerenderd::storage
