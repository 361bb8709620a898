#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace prerenderd {

// The one spelling of an absolute http(s) URL; nothing if it is not one, or holds a user name or a control
// character. Keeps every parameter, and of fragments only `#!`. The result is printable ASCII.
std::optional<std::string> normalize_url(std::string_view url);

// `reference` against `base`, otherwise left as it was written. A reference with a scheme, whichever, needs
// no base; any other gives nothing unless `base` is absolute.
std::optional<std::string> resolve_url(std::string_view base, std::string_view reference);

// Parts of a normalised URL: "https://shop.example:8443", "/p/1", and "/p/1?a=b".
std::string_view origin_of(std::string_view url);
std::string_view path_of(std::string_view url);
std::string_view path_and_query_of(std::string_view url);

// The last part of the path that is not empty, such as "1" of "/p/1/". It often names a page's record.
std::string_view last_segment_of(std::string_view url);

// Whether `word` stands in `text` with no letter or digit on either side. Never for an empty word.
bool names(std::string_view text, std::string_view word);

// Removes one layer of percent escapes. A lone '%' stays.
std::string percent_decode(std::string_view text);
// Escapes all but unreserved characters.
std::string percent_encode(std::string_view text);

}  // namespace prerenderd
