#pragma once

#include <span>
#include <string>

#include "scheduler/base/time.h"
#include "scheduler/sitemap/inventory.h"
#include "scheduler/sitemap/page.h"

namespace prerenderd::sitemap {

// A page that a sitemap lists and that is not a listed target yet.
struct Listing {
  Page page;
  std::string url;
  Standing standing = Standing::absent;
  Duration interval{};  // its routine one
  Duration due_in{};
  bool soon = false;  // took the fast path
};

// The target's own place in [0, span), the same on every node and every day.
Duration jitter(TargetId id, Duration span);

// Sets `due_in` and `soon`. The first `allowance` pages that the window would hasten take the fast path.
void plan_first_renders(std::span<Listing> listings, Duration window, std::size_t allowance);

// The span over which `count` pages that were just unlisted get their last check.
Duration recheck_span(std::size_t count, Duration interval);

}  // namespace prerenderd::sitemap
