#pragma once

#include <cstdint>
#include <string_view>

namespace prerenderd::sitemap {

// Seconds since 1970.
using Lastmod = std::uint32_t;
inline constexpr Lastmod kNoLastmod = 0;

// Reads W3C dates, also as databases print them, and the dates of RSS and HTTP. No zone means UTC.
// Anything else is kNoLastmod.
Lastmod parse_lastmod(std::string_view text);

}  // namespace prerenderd::sitemap
