#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace prerenderd {

// The page at `url` as GitHub-flavoured Markdown: front matter, the main content, and then the JSON-LD.
// Any bytes will do for `html`, which is read as UTF-8. Heavy.
std::string to_markdown(std::string_view html, std::string_view url);

// About how many tokens a language model makes of the text.
constexpr std::size_t estimate_tokens(std::string_view text) {
  return (text.size() + 3) / 4;
}

}  // namespace prerenderd
