#pragma once

#include <vector>

#include "scheduler/sitemap/document.h"

namespace prerenderd::sitemap {

struct Comparison {
  std::vector<TargetId> unlist;            // in order
  std::vector<const Document*> changed;    // to store again
  std::vector<const Document*> forgotten;  // nothing leads to them, and nothing of them is held
  std::vector<const Document*> held;
};

// Compares the whole site after a walk, so that a page which moved between sitemaps is no loss.
// Only a complete walk unlists. A sitemap that lost more than half its pages keeps them for `hold`, and
// so does any sitemap if the site did.
Comparison compare_site(Documents& documents, Inventory& inventory, bool complete, Duration hold,
                        WallTime now);

}  // namespace prerenderd::sitemap
