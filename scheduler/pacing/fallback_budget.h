#pragma once

#include <algorithm>

#include "scheduler/base/time.h"

namespace prerenderd {

// Paces the requests that one node passes on to one origin. Known pages always go, since there are only so
// many of them, and they use the budget up. Any other URL goes only while some is left.
class FallbackBudget {
 public:
  static constexpr double kBurst = 200;
  // The rate, as a multiple of probe.rate_per_second.
  static constexpr double kTimesProbeRate = 10;

  bool take(bool known, double probe_rate, Instant now) {
    spent_ = std::max(0.0, spent_ - kTimesProbeRate * probe_rate * Seconds(now - at_).count());
    at_ = now;
    if (spent_ + 1 > kBurst) return known;
    ++spent_;
    return true;
  }

 private:
  double spent_ = 0;
  Instant at_{};
};

}  // namespace prerenderd
