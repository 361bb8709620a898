#pragma once

#include <optional>

#include "scheduler/base/time.h"

namespace prerenderd {

inline constexpr int kMinCanaryCompared = 50;

// Whether so much of a rule's sample changed that all its pages are in doubt.
inline bool canary_trips(int compared, int changed, double threshold, std::optional<Duration> since_last_trip,
                         Duration hold_off) {
  if (compared < kMinCanaryCompared || (since_last_trip && *since_last_trip < hold_off)) return false;
  return static_cast<double>(changed) / compared > threshold;
}

}  // namespace prerenderd
