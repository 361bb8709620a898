#pragma once

#include <functional>

#include "daemon/probe/prober.h"

namespace prerenderd {

// Goes on with the routine pass that began at `started_at` and has made `probed` probes, on all origins
// side by side. True if it has ended.
Task<bool> run_routine_pass(Node& node, Prober& prober, WallTime started_at, std::int64_t probed,
                            std::function<bool()> go_on);

// Between passes: only the sources that a sitemap hinted at.
Task<> probe_hinted(Node& node, Prober& prober, std::function<bool()> go_on);

}  // namespace prerenderd
