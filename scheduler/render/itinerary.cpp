#include "scheduler/render/itinerary.h"

#include "scheduler/base/headers.h"
#include "scheduler/render/directives.h"

namespace prerenderd {
namespace {

constexpr int kMaxReturns = 3;
constexpr int kMaxHopsAway = 6;

}  // namespace

Itinerary::Verdict Itinerary::take(Hop hop) {
  if (same_target(site_, url_, header_value(hop.redirect.headers, "location"))) {
    departure_.reset();
    hops_ = 0;
    return ++returns_ > kMaxReturns ? Verdict::circle : Verdict::follow;
  }
  // A page that has moved for good does not come back, and is not worth a second load.
  const bool moved =
      (hop.redirect.status == 301 || hop.redirect.status == 308) && !hop.sets_cookie && !departure_;
  if (!departure_) departure_ = std::move(hop.redirect);
  return moved || !hop.within_site || ++hops_ > kMaxHopsAway ? Verdict::stop : Verdict::follow;
}

}  // namespace prerenderd
