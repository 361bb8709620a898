#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

namespace prerenderd::admin {

// The JSON object of a call. Throws Refusal, before any of it is built if it is too deep or has too many
// values. Half a surrogate pair, which JavaScript leaves when it cuts an emoji, becomes U+FFFD.
nlohmann::json parse_body(std::string_view body);

}  // namespace prerenderd::admin
