#pragma once

#include <functional>

#include "daemon/probe/prober.h"

namespace prerenderd {

// Goes on with the routine pass of `state`, on all its origins side by side. True if it has ended.
Task<bool> run_routine_pass(Node& node, Prober& prober, const storage::SweepState& state,
                            std::function<bool()> go_on);

// Between passes: only the urgent sources of an origin.
Task<> probe_urgent(Node& node, Prober& prober, std::string origin, std::function<bool()> go_on);

}  // namespace prerenderd
