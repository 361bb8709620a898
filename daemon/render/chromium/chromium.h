#pragma once

#include <functional>
#include <memory>

#include "config/settings.h"
#include "daemon/render/renderer.h"
#include "http/loop.h"
#include "metrics/catalogue.h"

namespace prerenderd {

// Renders in a supervised headless Chromium, which starts with the first render. Throws
// std::runtime_error, saying what to do, if there is no browser. Await close() before destroying it.
std::unique_ptr<Renderer> make_chromium_renderer(Loop& loop, metrics::Catalogue& metrics,
                                                 CurrentSettings settings);

}  // namespace prerenderd
