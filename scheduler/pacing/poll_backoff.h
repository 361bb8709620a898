#pragma once

#include <algorithm>

#include "scheduler/base/time.h"

namespace prerenderd {

// The waits of a role that finds no work: `fast`, then doubling up to `idle`.
class PollBackoff {
 public:
  Duration next(Duration fast, Duration idle) {
    last_ = std::clamp(2 * last_, fast, std::max(fast, idle));
    return last_;
  }
  void reset() { last_ = 0ms; }

 private:
  Duration last_ = 0ms;
};

}  // namespace prerenderd
