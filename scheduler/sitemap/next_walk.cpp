#include "scheduler/sitemap/next_walk.h"

#include <algorithm>

namespace prerenderd::sitemap {

std::optional<Duration> wait_after_walk(Duration interval, std::size_t bytes) {
  constexpr double kBytesPerInterval = 5 << 20;
  if (interval <= 0ms) return std::nullopt;
  const Seconds earned = Seconds(interval) * (static_cast<double>(bytes) / kBytesPerInterval);
  return std::max(interval, std::chrono::round<Duration>(std::min<Seconds>(earned, 24h)));
}

Duration wait_after_failure(Duration interval, int failures) {
  const Duration doubled = 5s * (1L << std::clamp(failures - 1, 0, 20));
  return std::min<Duration>(doubled, interval > 0ms ? interval : 24h);
}

}  // namespace prerenderd::sitemap
