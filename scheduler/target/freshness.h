#pragma once

#include "scheduler/base/time.h"

namespace prerenderd {

// What is known of one target on one device.
struct PageFacts {
  bool not_html = false;
  bool has_snapshot = false;
  bool outdated = false;     // a change was detected, or an invalidation covers it
  bool withheld = false;     // and that made the snapshot wrong
  bool unconfirmed = false;  // its rule's canary tripped, and it has not been probed since
  Instant fresh_until{};
  Instant check_at = Instant::max();  // from then on it is likely enough to have changed
};

enum class Freshness {
  hit,
  stale,         // past its interval: move its render up
  render,        // ask for a render and wait
  old_snapshot,  // a fallback
  origin,        // a fallback, or not HTML
};

// Whether a request first probes the page's sources.
constexpr bool needs_check(const PageFacts& page, Instant now) {
  return page.has_snapshot && !page.outdated && !page.withheld && now >= page.check_at;
}

// What a request gets. Once a render turns out not to come in time, ask again with `may_render` false.
constexpr Freshness decide(const PageFacts& page, Instant now, bool may_render) {
  if (page.not_html) return Freshness::origin;
  if (!page.has_snapshot || page.withheld) return may_render ? Freshness::render : Freshness::origin;
  if (page.outdated) return may_render ? Freshness::render : Freshness::old_snapshot;
  if (page.unconfirmed) return Freshness::old_snapshot;
  return now > page.fresh_until ? Freshness::stale : Freshness::hit;
}

}  // namespace prerenderd
