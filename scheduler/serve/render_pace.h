#pragma once

#include <algorithm>

#include "scheduler/base/time.h"

namespace prerenderd {

// Where a target stands among those that requests have asked for.
struct Queueing {
  int ahead = 0;    // not leased yet, and first in line
  int running = 0;  // under a lease
};

// How fast the cluster renders, as far as a serving node can see.
class RenderPace {
 public:
  // The time from a lease to its result. One odd page moves the mean only so far.
  void saw_render(Seconds took) {
    render_time_ += (std::clamp(took, Seconds(0.001), 8 * render_time_) - render_time_) / 4;
  }

  // With nothing ahead, renderers may be idle, so the number of leases is only a floor.
  void saw(Queueing queue, int own_renderers) {
    renderers_ = std::max({1, own_renderers, queue.running, queue.ahead > 0 ? renderers_ - 1 : renderers_});
  }

  double renders_per_second() const { return renderers_ / render_time_.count(); }

  // The head of the line always gets its chance, or a slow spell could never be seen to end.
  bool ready_within(Queueing queue, Seconds wait) const {
    return queue.ahead == 0 || Seconds(queue.ahead / renders_per_second()) + render_time_ <= wait;
  }

 private:
  Seconds render_time_{0.5};
  int renderers_ = 1;
};

}  // namespace prerenderd
