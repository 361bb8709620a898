#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/base/time.h"

namespace prerenderd {

// With demand m, change rate r and time t since the last probe, a probe is worth
// (m/r)(1 - e^(-rt)(1 + rt)), after Cho and Garcia-Molina. That grows with t, so "most valuable first"
// is "each when its worth reaches one threshold", and an index on due times can serve it.
// Rates are per day.

struct ChangeEvidence {
  double changes = 0;
  double exposure_days = 0;

  bool operator==(const ChangeEvidence&) const = default;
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

// Whether so much of a rule's sample changed that all its pages must be checked before they are served.
bool canary_trips(int compared, int changed, double threshold, std::optional<Duration> since_last_trip,
                  Duration hold_off);

// A source of a page, and the time since it was last read for that page.
struct Exposure {
  double rate = 0;
  Seconds age{};
};

// The time until the page is more likely than `chance` to have changed; zero or less if it is already.
Seconds time_until_check(std::span<const Exposure> sources, double chance);

// Which sources a check probes: those most likely to have changed, until the others leave half of `chance`.
std::vector<std::size_t> sources_to_check(std::span<const Exposure> sources, double chance);

}  // namespace prerenderd
