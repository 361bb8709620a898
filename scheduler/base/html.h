#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace prerenderd {

// A start tag. Its views point into the document, so entities are as they were written.
struct HtmlTag {
  struct Attribute {
    std::string_view name;
    std::string_view value;
  };

  std::string name;  // in lower case
  std::vector<Attribute> attributes;
  std::string_view content;  // of script, style, title and the like, which hold no markup

  // Empty if absent. `wanted` is in lower case.
  std::string_view attribute(std::string_view wanted) const;
};

// One pass with no tree, so any depth is safe. Gives every start tag and the text between tags.
// Text is not `shown` inside a template, unless that is declarative shadow DOM.
void scan_html(std::string_view html, const std::function<void(const HtmlTag&)>& on_tag,
               const std::function<void(std::string_view text, bool shown)>& on_text);

// The text that a browser with scripts shows, with each run of white space or markup as one space.
std::string visible_text(std::string_view html);
// Its size, without the spaces.
std::size_t visible_text_bytes(std::string_view html);

// Adds the words of `text` to `words`, one space apart.
void append_words(std::string& words, std::string_view text);

}  // namespace prerenderd
