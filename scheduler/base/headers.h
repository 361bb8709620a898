#pragma once

#include <string>
#include <string_view>

#include "scheduler/render/capture.h"

namespace prerenderd {

// The headers that may be stored with a snapshot and sent to crawlers: those on a short list, with no
// control character and within a size that every proxy accepts. Names come back in lower case and in
// order, so that the same headers always give the same bytes.
Headers safe_headers(const Headers& headers);

// The first value of a header, or "".
std::string_view header_value(const Headers& headers, std::string_view name);

std::string lower_case(std::string_view text);

}  // namespace prerenderd
