#pragma once

#include <algorithm>
#include <optional>

#include "scheduler/base/time.h"

namespace prerenderd {

// How many unknown URLs may become targets: ten seconds' worth of `rate` at once, then `rate` a second,
// but never more than half of what the renderers can do, so that listed pages keep the other half.
class DiscoveryBudget {
 public:
  bool take(Instant now, double rate, double renders_per_second) {
    if (rate <= 0) return false;
    const double refill = std::min(rate, renders_per_second / 2) * Seconds(now - last_.value_or(now)).count();
    spent_ = std::max(0.0, spent_ - refill);
    last_ = now;
    if (spent_ + 1 > std::max(1.0, 10 * rate)) return false;
    ++spent_;
    return true;
  }

  void give_back() { spent_ = std::max(0.0, spent_ - 1); }

 private:
  double spent_ = 0;
  std::optional<Instant> last_;
};

}  // namespace prerenderd
