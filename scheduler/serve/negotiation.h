#pragma once

#include <string_view>

namespace prerenderd {

// Whether Accept-Encoding allows gzip and does not rank an uncompressed answer above it.
bool prefers_gzip(std::string_view accept_encoding);

// Whether If-None-Match names the entity tag, by weak comparison.
bool matches_etag(std::string_view if_none_match, std::string_view etag);

// Whether a Content-Type is HTML, or absent so that only a browser can tell.
bool may_be_html(std::string_view content_type);

}  // namespace prerenderd
