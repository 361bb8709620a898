#pragma once

#include <string>
#include <string_view>

namespace prerenderd {

// The page URL that a request target of the Prerender or Rendertron protocol names; not yet normalised, and
// not a URL at all if the target is in none of their forms. `proxy_escaped` says that a proxy has added one
// layer of escaping. No form loses more than one layer.
std::string requested_url(std::string_view target, bool proxy_escaped);

// The page URL that X-Prerenderd-Origin and the request's own target name together. Empty unless `origin` is
// no more than an origin, for a proxy copies it from Host, and a path in it would get past access rules.
std::string url_on_origin(std::string_view origin, std::string_view target);

// Whether the request is that of Rendertron's middleware, which escapes the URL and sends no user agent.
bool is_rendertron_middleware(std::string_view target, std::string_view user_agent);

// Whether a web server would resolve the ".." in this URL's path to another page than the standard does.
// nginx first merges slashes and decodes %2F, so its access rules would have judged a different path.
bool has_ambiguous_dots(std::string_view url);

// Whether the path of a normalised URL ends like the name of a file that is not a page.
bool looks_like_a_file(std::string_view url);

}  // namespace prerenderd
