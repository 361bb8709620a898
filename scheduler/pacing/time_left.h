#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "scheduler/base/time.h"

namespace prerenderd {

// Estimates when a count reaches zero, from how it fell in the last two minutes.
class TimeLeft {
 public:
  // Nothing until it has been seen to fall.
  std::optional<Seconds> observe(Instant now, std::int64_t left) {
    // New work has arrived, so the old pace says nothing.
    if (!samples_.empty() && left > samples_.front().left) samples_.clear();
    samples_.push_back({now, left});
    while (now - samples_.front().at > 2min) samples_.pop_front();
    const auto fallen = static_cast<double>(samples_.front().left - left);
    if (fallen <= 0) return std::nullopt;
    return Seconds(now - samples_.front().at) * (static_cast<double>(left) / fallen);
  }

 private:
  struct Sample {
    Instant at;
    std::int64_t left;
  };
  std::deque<Sample> samples_;
};

}  // namespace prerenderd
