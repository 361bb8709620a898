#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace prerenderd {

std::string gzip(std::string_view plain);
// Nothing if the stream is damaged or cut, or inflates past `limit` bytes.
std::optional<std::string> gunzip(std::string_view packed, std::size_t limit);

}  // namespace prerenderd
