#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace prerenderd {

// The visible text of what an XPath 1.0 expression selects. Nothing if it cannot be evaluated.
std::optional<std::string> text_at(std::string_view html, const std::string& xpath);

}  // namespace prerenderd
