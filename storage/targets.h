#pragma once

#include "scheduler/target/target.h"
#include "storage/fan_out.h"

namespace prerenderd::storage {

// Rows of `targets` and `baselines`, and the transaction of results: it locks and loads each page, calls
// on_result, and writes what that returns.

struct StoredResults {
  std::vector<Verdict> verdicts;  // in the order given
  std::vector<TargetId> targets;  // they have their events
  FanOut fan_out;                 // other pages of the sources whose change a render was first to see
  std::vector<Incident> began;
  std::vector<Incident> ended;
  bool due_soon = false;
  bool backlog_grew = false;
};

StoredResults store_results(Connection& connection, SiteId site, std::span<const Result* const> results,
                            const ResultPolicy& policy);

}  // namespace prerenderd::storage
