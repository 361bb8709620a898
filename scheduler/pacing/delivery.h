#pragma once

#include <algorithm>
#include <optional>

#include "scheduler/base/time.h"

// What the answer to an announcement means.
namespace prerenderd {

enum class Delivery { sent, refused, failed };

// Status 0 is no answer. 400 and 422 say that the URLs will never do, so they must not hold up later ones.
// 403 says that the key file is missing, which the owner can mend.
constexpr Delivery indexnow_delivery(int status) {
  if (status == 200 || status == 202) return Delivery::sent;
  return status == 400 || status == 422 ? Delivery::refused : Delivery::failed;
}

constexpr Delivery webhook_delivery(int status) {
  return status / 100 == 2 ? Delivery::sent : Delivery::failed;
}

// Doubles with each failure in a row up to an hour, and is never less than the receiver asked for, up to a
// day.
constexpr Duration wait_after_failure(int failures_before, std::optional<Duration> retry_after) {
  const Duration backoff = std::min<Duration>(2s * (1 << std::min(failures_before, 12)), 1h);
  return std::max(backoff, std::min<Duration>(retry_after.value_or(0ms), 24h));
}

}  // namespace prerenderd
