#pragma once

#include <optional>
#include <span>

#include "scheduler/base/time.h"
#include "scheduler/sitemap/page.h"

namespace prerenderd::sitemap {

// Whether one sitemap's `lastmod` predicts change. A trial notes a page whose `lastmod` moved, and its
// next render shows whether it changed.
struct Trust {
  int trials = 0;  // judged ones; older ones fade
  int changed = 0;
  // The last time that nearly every `lastmod` moved: the newest of them, and when that was first seen.
  Lastmod stamp = kNoLastmod;
  std::optional<WallTime> stamped_at;

  void add_verdicts(int judged, int of_them_changed);
  bool proven() const;
  bool refuted() const;
  bool operator==(const Trust&) const = default;
};

enum class Hints {
  follow,
  sample,  // follow only those put on trial, and look at the rest again in the next walk
  ignore,
};

// What to do about the pages that `moved`, of `compared` that had a `lastmod` before and have one now.
Hints judge_moves(Trust& trust, std::span<const Page> moved, std::size_t compared, WallTime now);

}  // namespace prerenderd::sitemap
