#pragma once

#include <optional>
#include <string_view>

#include "scheduler/base/time.h"

namespace prerenderd {

// How far to slow down for an origin that shows strain.
class Pushback {
 public:
  static constexpr Duration kLongestPause = 1h;
  static constexpr double kMaxSlowdown = 64;

  static bool pushes_back(int status, bool timed_out);

  // Notes an answer. Returns how long to send nothing, which is zero unless the origin asked.
  Duration record(int status, bool timed_out, std::optional<Duration> retry_after, Instant now);
  // What to multiply the spacing by: doubles with each burst of failures, then fades back to 1.
  double slowdown(Instant now) const;

 private:
  double peak_ = 1;
  Instant burst_ends_ = Instant::min();
};

// A Retry-After value: seconds, or an HTTP date.
std::optional<Duration> parse_retry_after(std::string_view value, WallTime now);

}  // namespace prerenderd
