#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace prerenderd {

// A start tag. Its views point into the document.
struct HtmlTag {
  std::string name;             // in lower case
  std::string_view attributes;  // as written
  std::string_view content;     // of script, style, title and the like, which hold no markup

  // As written, entities included; empty if absent. `wanted` is in lower case.
  std::string_view attribute(std::string_view wanted) const;
};

// One pass with no tree, so any depth is safe. Gives every start tag, and the text that a browser
// with scripts would show: none from script, style, title, noscript, or a template that is not shadow DOM.
void scan_html(std::string_view html, const std::function<void(const HtmlTag&)>& on_tag,
               const std::function<void(std::string_view)>& on_text);

// That text, with each run of white space or markup as one space.
std::string visible_text(std::string_view html);
// Its size, without white space.
std::size_t visible_text_bytes(std::string_view html);

// Adds the words of `text` to `words`, one space apart.
void append_words(std::string& words, std::string_view text);

}  // namespace prerenderd
