#pragma once

#include <span>
#include <vector>

#include "scheduler/base/ids.h"
#include "storage/postgres/connection.h"

// Carries what happened to sources to their targets, a bounded number at a time.
namespace prerenderd::storage {

// A target that a change has just made outdated.
struct Detection {
  TargetId target{};
  SourceId source{};
  float demand = 0;
};

struct Spread {
  std::vector<Detection> detections;
  std::vector<TargetId> touched;  // those, and targets whose interval moved; logged to page_changes
  bool unfinished = false;
};

// Within the transaction that locked these sources.
Spread spread(Connection& connection, std::span<const SourceId> sources, Duration verified_interval);

// Likewise, for single pages that changed while their source did not. Adds them to `spread`.
void outdate(Connection& connection, std::span<const Detection> pages, Spread& spread);

// One transaction of what earlier ones left.
Spread continue_spreading(Connection& connection, Duration verified_interval);

// Gives or takes the verified interval as is due, and returns the targets for which it changed.
std::vector<TargetId> reverify(Connection& connection, std::span<const TargetId> targets,
                               Duration verified_interval);

}  // namespace prerenderd::storage
