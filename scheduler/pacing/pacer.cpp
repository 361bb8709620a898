#include "scheduler/pacing/pacer.h"

#include <algorithm>

namespace prerenderd {
namespace {

constexpr Seconds kLongestSpacing{1e7};

}  // namespace

Seconds spacing_for(double rate) {
  return rate > 1 / kLongestSpacing.count() ? Seconds(1 / rate) : kLongestSpacing;
}

Instant Pacer::next(Instant now) const {
  return std::max(now, free_at_);
}

void Pacer::take(Instant now, Seconds spacing) {
  // Starts may be booked ahead, but not so far that the clock overflows.
  constexpr std::chrono::years kHorizon{100};
  if (free_at_ < now - kTimerSlack) free_at_ = now;
  free_at_ += std::chrono::ceil<Instant::duration>(std::min(spacing, kLongestSpacing));
  free_at_ = std::min(free_at_, now + kHorizon);
}

void Pacer::not_before(Instant time) {
  free_at_ = std::max(free_at_, time);
}

}  // namespace prerenderd
