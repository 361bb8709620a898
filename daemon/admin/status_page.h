#pragma once

#include <optional>
#include <string_view>

#include "http/server.h"

namespace prerenderd::admin {

// The files hold no data, so they need no token. The page asks for it.
std::optional<http::Response> status_page_file(std::string_view path);

}  // namespace prerenderd::admin
