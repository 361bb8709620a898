#pragma once

#include "scheduler/base/ids.h"
#include "scheduler/sitemap/lastmod.h"

namespace prerenderd::sitemap {

// A target as one sitemap lists it.
struct Page {
  TargetId id{};
  Lastmod lastmod = kNoLastmod;

  bool operator==(const Page&) const = default;
};

}  // namespace prerenderd::sitemap
