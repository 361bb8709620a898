#pragma once

#include <string_view>

namespace prerenderd::test {

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace prerenderd::test
