#pragma once

#include <memory>

#include "daemon/node/node.h"
#include "daemon/render/renderer.h"

namespace prerenderd {

// Asks the renderer at render.url, in the Prerender protocol.
std::unique_ptr<Renderer> make_http_renderer(Node& node);

}  // namespace prerenderd
