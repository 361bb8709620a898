#pragma once

#include <algorithm>

#include "scheduler/base/time.h"

// What URLs that no sitemap lists may cost the origin and the renderers.
namespace prerenderd {

// Allows `burst` at once, and then `rate` a second.
class Bucket {
 public:
  bool take(double rate, double burst, Instant now) {
    spent_ = std::max(0.0, spent_ - rate * Seconds(now - at_).count());
    at_ = now;
    if (spent_ + 1 > burst) return false;
    ++spent_;
    return true;
  }

  void give_back() { spent_ = std::max(0.0, spent_ - 1); }

 private:
  double spent_ = 0;
  Instant at_{};
};

// Paces the requests that one node passes on to one origin. Known pages always go, since there are only so
// many of them, and they use the budget up. Any other URL goes only while some is left.
class FallbackBudget {
 public:
  static constexpr double kBurst = 200;
  // The rate, as a multiple of probe.rate_per_second.
  static constexpr double kTimesProbeRate = 10;

  bool take(bool known, double probe_rate, Instant now) {
    return bucket_.take(kTimesProbeRate * probe_rate, kBurst, now) || known;
  }

 private:
  Bucket bucket_;
};

// How many unknown URLs may become targets: ten seconds' worth of `rate` at once, then `rate` a second,
// but never more than half of what the renderers can do, so that listed pages keep the other half.
class DiscoveryBudget {
 public:
  bool take(Instant now, double rate, double renders_per_second) {
    return rate > 0 && bucket_.take(std::min(rate, renders_per_second / 2), std::max(1.0, 10 * rate), now);
  }
  void give_back() { bucket_.give_back(); }

 private:
  Bucket bucket_;
};

}  // namespace prerenderd
