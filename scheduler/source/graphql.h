#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace prerenderd {

// If a GraphQL document holds queries and fragments alone: the name of its first query or, where
// that has none, of the first field it selects.
std::optional<std::string> graphql_query_name(std::string_view document);

}  // namespace prerenderd
