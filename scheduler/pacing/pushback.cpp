#include "scheduler/pacing/pushback.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <string>

namespace prerenderd {
namespace {

// Requests that were in flight together fail together, and say one thing.
constexpr Duration kBurst = 1s;
constexpr Seconds kHalfLife = 15s;

}  // namespace

bool Pushback::pushes_back(int status, bool timed_out) {
  return timed_out || status == 429 || status == 502 || status == 503 || status == 504;
}

Duration Pushback::record(int status, bool timed_out, std::optional<Duration> retry_after, Instant now) {
  if (!pushes_back(status, timed_out)) return 0ms;
  const Duration pause = std::clamp(retry_after.value_or(0ms), 0ms, kLongestPause);
  if (now >= burst_ends_) {
    peak_ = std::min(2 * slowdown(now), kMaxSlowdown);
    burst_ends_ = now + kBurst;
  }
  // A pause shows nothing of the origin's health, so recovery starts after it.
  burst_ends_ = std::max(burst_ends_, now + pause);
  return pause;
}

double Pushback::slowdown(Instant now) const {
  if (peak_ <= 1 || now <= burst_ends_) return peak_;
  return std::max(1.0, peak_ * std::exp2(-(now - burst_ends_) / kHalfLife));
}

std::optional<Duration> parse_retry_after(std::string_view value, WallTime now) {
  const std::string text(value);
  if (!text.empty() && text.find_first_not_of("0123456789") == std::string::npos) {
    return std::chrono::seconds(std::min(std::strtoll(text.c_str(), nullptr, 10), 1'000'000'000LL));
  }
  // The three date formats of RFC 9110, section 5.6.7.
  for (const char* format : {"%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %d %T %Y"}) {
    std::tm date{};
    if (strptime(text.c_str(), format, &date) == nullptr) continue;
    return std::max(0ms, WallTime(std::chrono::seconds(timegm(&date))) - now);
  }
  return std::nullopt;
}

}  // namespace prerenderd
