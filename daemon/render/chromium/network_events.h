#pragma once

#include <string>

#include "daemon/render/chromium/devtools.h"
#include "daemon/render/chromium/visit.h"

namespace prerenderd::chromium {

// Keeps a visit's Traffic up to date from the `Network.` events of its page and workers.
void on_network_event(Visit& visit, const std::string& method, const Json& event);

}  // namespace prerenderd::chromium
