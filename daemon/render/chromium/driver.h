#pragma once

#include "daemon/render/chromium/tab.h"
#include "daemon/render/chromium/visit.h"
#include "metrics/catalogue.h"
#include "scheduler/render/asset_cache.h"

namespace prerenderd::chromium {

// Loads the visit's page in the tab, takes the steps that Readiness asks for, and writes the page out.
// Returns when the visit is over, and the tab is free to be wiped.
Task<> drive(Tab& tab, Visit& visit, AssetCache& assets, metrics::Catalogue& metrics);

}  // namespace prerenderd::chromium
