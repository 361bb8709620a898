#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/source/replay.h"

namespace prerenderd {
namespace {

bool in_name(char c) {
  return ascii::is_letter(c) || ascii::is_digit(c) || c == '_';
}

// Past the end of `rest` if the string is not closed.
std::size_t string_length(std::string_view rest) {
  const bool block = rest.starts_with(R"(""")");
  const std::string_view quote = rest.substr(0, block ? 3 : 1);
  std::size_t at = quote.size();
  while (at < rest.size() && !rest.substr(at).starts_with(quote)) {
    if (block) {
      at += rest.substr(at).starts_with(R"(\""")") ? 4 : 1;
    } else {
      at += rest[at] == '\\' ? 2 : 1;
    }
  }
  return at + quote.size();
}

// A name, a string or one mark. Empty at the end.
std::string_view next_token(std::string_view& rest) {
  while (!rest.empty()) {
    std::size_t length = 1;
    if (rest[0] == '#') length = rest.find_first_of("\r\n");
    if (rest[0] == '"') length = string_length(rest);
    if (in_name(rest[0])) length = std::ranges::find_if_not(rest, in_name) - rest.begin();
    const std::string_view token = rest.substr(0, length);
    rest.remove_prefix(token.size());
    if (token[0] != '#' && token[0] != ',' && !ascii::is_space(token[0])) return token;
  }
  return {};
}

// From a definition's first token to the brace that ends it. Gives the first name after that token.
std::optional<std::string_view> take_definition(std::string_view token, std::string_view& rest) {
  std::optional<std::string_view> name;
  int depth = token == "{" ? 1 : 0;
  while (!(token = next_token(rest)).empty()) {
    if (!name && in_name(token[0])) name = token;
    if (token == "{" || token == "(") ++depth;
    if ((token == "}" || token == ")") && --depth < 0) break;
    if (token == "}" && depth == 0) return name;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> graphql_query_name(std::string_view document) {
  std::optional<std::string> first;
  for (auto token = next_token(document); !token.empty(); token = next_token(document)) {
    if (token != "query" && token != "{" && token != "fragment") return std::nullopt;
    const auto name = take_definition(token, document);
    if (!name) return std::nullopt;
    if (!first && token != "fragment") first = *name;
  }
  return first;
}

}  // namespace prerenderd
