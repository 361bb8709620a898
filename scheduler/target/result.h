#pragma once

#include "scheduler/target/lease.h"
#include "scheduler/target/snapshot.h"
#include "scheduler/url/site.h"

namespace prerenderd {

// A render, made ready to be judged.
struct Result {
  LeaseToken lease;
  std::string url;
  std::string route;
  Duration routine_interval{};
  std::vector<Snapshot> snapshots;
  std::optional<RenderFailure> failure;
  std::optional<Duration> retry_after;  // as the origin asked
  std::string data_gone;                // see Render
  Inputs inputs;
  std::vector<UrlKey> links;
};

struct ResultRules {
  const Site& site;
  std::span<const Device> devices;
  Duration routine_interval{};
  const NotFoundPage* not_found = nullptr;
  bool find_links = false;
};

// Heavy: compresses the captures.
Result make_result(const Lease& lease, const Render& render, Inputs inputs, const ResultRules& rules,
                   WallTime now);

}  // namespace prerenderd
