#pragma once

#include <functional>

#include "config/load.h"

namespace prerenderd {

// Runs until SIGTERM or SIGINT, and gives the exit status. SIGHUP takes what `reload` gives.
int run_daemon(config::Settings settings, const std::function<config::Loaded()>& reload);

}  // namespace prerenderd
