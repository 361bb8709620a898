#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "scheduler/base/time.h"

namespace prerenderd {

// Whether Accept names Markdown and ranks it above HTML: by q-value, then by order. A wildcard alone never
// asks for Markdown.
bool prefers_markdown(std::string_view accept);

// Whether Accept-Encoding allows gzip and does not rank an uncompressed answer above it.
bool prefers_gzip(std::string_view accept_encoding);

// Whether If-None-Match names the entity tag, by weak comparison.
bool matches_etag(std::string_view if_none_match, std::string_view etag);

// Such as "Sun, 06 Nov 1994 08:49:37 GMT".
std::string http_date(WallTime time);
// Reads that form and HTTP's two obsolete ones.
std::optional<WallTime> read_http_date(std::string_view text);

// Whether a Content-Type is HTML, or absent so that only a browser can tell.
bool may_be_html(std::string_view content_type);

}  // namespace prerenderd
