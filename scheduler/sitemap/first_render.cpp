#include "scheduler/sitemap/first_render.h"

#include <algorithm>

namespace prerenderd::sitemap {

Duration jitter(TargetId id, Duration span) {
  if (span <= 0ms) return 0ms;
  // It grows with the id, so that rows which are written in the order of their ids meet both indexes in
  // order.
  const std::uint64_t place = static_cast<std::uint64_t>(id) ^ (1ULL << 63);
  return Duration(static_cast<Duration::rep>(static_cast<__uint128_t>(place) * span.count() >> 64));
}

void plan_first_renders(std::span<Listing> listings, Duration window, std::size_t allowance) {
  for (Listing& listing : listings) {
    listing.soon =
        allowance > 0 && window > 0ms && window < listing.interval && listing.standing != Standing::unlisted;
    if (listing.soon) --allowance;
    listing.due_in = jitter(listing.page.id, listing.soon ? window : listing.interval);
  }
}

Duration recheck_span(std::size_t count, Duration interval) {
  return std::min<Duration>(std::chrono::seconds(count), interval);
}

}  // namespace prerenderd::sitemap
