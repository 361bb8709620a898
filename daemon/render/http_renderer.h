#pragma once

#include <memory>

#include "daemon/render/renderer.h"
#include "http/client.h"

namespace prerenderd {

// Asks the renderer at render.url, in the Prerender protocol.
std::unique_ptr<Renderer> make_http_renderer(http::Client& client, CurrentSettings settings);

}  // namespace prerenderd
