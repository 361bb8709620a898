#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace prerenderd {

// Valid UTF-8 with no NUL: whatever is neither becomes U+FFFD.
std::string valid_text(std::string_view bytes);

// At most `limit` bytes of valid_text, with control characters as spaces. For messages from outside.
std::string one_line(std::string_view bytes, std::size_t limit = 500);

}  // namespace prerenderd
