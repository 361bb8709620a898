#pragma once

#include "scheduler/base/time.h"

namespace prerenderd {

// The time between starts at `rate` a second: at most 116 days, so that sums of it cannot overflow.
Seconds spacing_for(double rate);

// Requests come at random, so this many checks may go ahead of their turns.
inline constexpr int kCheckBurst = 10;

// Spaces starts evenly. Idle time earns no burst.
class Pacer {
 public:
  // A start this late still keeps the schedule, since timers are coarser than high rates need.
  static constexpr Duration kTimerSlack = 5ms;

  // When the next start may be; never before `now`.
  Instant next(Instant now) const;
  void take(Instant now, Seconds spacing);
  void not_before(Instant time);

 private:
  Instant free_at_ = Instant::min();
};

}  // namespace prerenderd
