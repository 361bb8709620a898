#pragma once

#include <cstddef>
#include <span>

#include "scheduler/base/time.h"

namespace prerenderd {

// With demand m, change rate r and time t since the last probe, a probe is worth
// (m/r)(1 - e^(-rt)(1 + rt)), after Cho and Garcia-Molina. That grows with t, so "most valuable first"
// is "each when its worth reaches one threshold", and an index on due times can serve it.
// Rates are per day.

struct ChangeEvidence {
  double changes = 0;
  double exposure_days = 0;
};

// Adds one probe. Older ones fade.
ChangeEvidence after_probe(ChangeEvidence evidence, Seconds since_last_probe, bool changed);
double change_rate(ChangeEvidence evidence);
// From the sum of demand_now() over a source's pages.
double demand_rate(double faded_requests);

// No source may wait more than four plain passes, and one that is due may still wait for its turn.
constexpr Seconds longest_spacing(Seconds plain_pass) {
  return 3.75 * plain_pass;
}

// The time after which a probe is worth `threshold`, within the two bounds.
Seconds probe_spacing(double demand, double rate, double threshold, Seconds shortest, Seconds longest);

struct SourceEstimate {
  double demand = 0;
  double rate = 0;
};

// The threshold at which the spacings of all sources just use the budget, judged by a random sample.
// 0 if the budget covers every source each `shortest`.
double calibrate(std::span<const SourceEstimate> sample, std::size_t total_sources, double probes_per_second,
                 Seconds shortest, Seconds longest);

}  // namespace prerenderd
