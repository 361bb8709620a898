#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/render/capture.h"
#include "scheduler/url/site.h"

namespace prerenderd {

// What the answer to a page's own URL is.
enum class DocumentKind {
  page,  // worth rendering, even if its status is an error
  redirect,
  status_only,  // an error with no page to show
  not_html,
};
DocumentKind kind_of_document(int status, const Headers& headers);

// The contents of a page's meta tags for its status and headers, in Prerender's spelling or Rendertron's.
struct Directives {
  std::string status;
  std::vector<std::string> headers;
};

// Applies them to the status and headers of the document at `url`, and leaves only safe headers.
void apply_directives(Capture& capture, const Directives& directives, std::string_view url);

// Nothing unless `location`, against `url`, is an http(s) URL that can be stored.
std::optional<Capture> redirect_capture(int status, Headers headers, std::string_view url,
                                        std::string_view location);

// True if a redirect from one to the other would send a crawler round in a circle.
bool same_target(const Site& site, std::string_view url, std::string_view other);

// True if a router that changed the address from `url` to `shown` went to another page.
bool router_left(std::string_view url, std::string_view shown);

// The type and subtype of a content-type header, in lower case.
std::string media_type(const Headers& headers);

}  // namespace prerenderd
