#pragma once

#include "config/settings.h"
#include "http/server.h"

namespace prerenderd::serve {

// Rendertron's middleware follows redirects itself, and hands the crawler whatever it ends at. So a redirect
// of the page at `url` is made to lead to the daemon again, where the middleware finds the new page's
// snapshot. One that leaves the site becomes a page that redirects at once. Other answers stay as they are.
void steer_redirect(const config::Settings& settings, std::string_view url, http::Response& response);

}  // namespace prerenderd::serve
