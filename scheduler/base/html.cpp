#include "scheduler/base/html.h"

#include <algorithm>
#include <array>

#include "scheduler/base/ascii.h"

namespace prerenderd {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::array<std::string_view, 7> kRawText{"script", "style",   "title",   "noscript",
                                                   "iframe", "noembed", "noframes"};

std::string_view take(std::string_view& rest, std::size_t count) {
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(taken.size());
  return taken;
}

template <class Stop>
std::string_view take_until(std::string_view& rest, Stop stop) {
  return take(rest, std::find_if(rest.begin(), rest.end(), stop) - rest.begin());
}

void skip_past(std::string_view& rest, std::string_view mark) {
  take(rest, rest.find(mark));
  take(rest, mark.size());
}

void skip_space(std::string_view& rest) {
  take_until(rest, [](char c) { return !ascii::is_space(c); });
}

bool ends_name(char c) {
  return ascii::is_space(c) || c == '/' || c == '>';
}

std::string_view take_value(std::string_view& rest) {
  skip_space(rest);
  if (!rest.starts_with('=')) return {};
  take(rest, 1);
  skip_space(rest);
  if (!rest.starts_with('"') && !rest.starts_with('\'')) {
    return take_until(rest, [](char c) { return ascii::is_space(c) || c == '>'; });
  }
  const char quote = take(rest, 1)[0];
  const std::string_view value = take(rest, rest.find(quote));
  take(rest, 1);
  return value;
}

// From the tag's name to past its '>'. True if it ends in "/>".
bool take_tag(std::string_view& rest, HtmlTag& tag) {
  tag.name = take_until(rest, ends_name);
  std::ranges::transform(tag.name, tag.name.begin(), ascii::lower);
  tag.attributes.clear();
  tag.content = {};
  while (true) {
    const std::string_view gap = take_until(rest, [](char c) { return c != '/' && !ascii::is_space(c); });
    if (rest.empty() || rest[0] == '>') {
      take(rest, 1);
      return gap.ends_with('/');
    }
    const std::string_view name = take_until(rest, [](char c) { return ends_name(c) || c == '='; });
    tag.attributes.push_back({name, take_value(rest)});
  }
}

std::size_t find_end_tag(std::string_view rest, std::string_view name) {
  for (std::size_t at = rest.find("</"); at != npos; at = rest.find("</", at + 2)) {
    const std::string_view after = rest.substr(at + 2);
    if (after.size() > name.size() && ascii::starts_with_letters(after, name) &&
        ends_name(after[name.size()])) {
      return at;
    }
  }
  return npos;
}

std::size_t find_markup(std::string_view rest) {
  for (std::size_t at = rest.find('<'); at != npos && at + 1 < rest.size(); at = rest.find('<', at + 1)) {
    const char next = rest[at + 1];
    if (ascii::is_letter(next) || next == '/' || next == '!' || next == '?') return at;
  }
  return npos;
}

}  // namespace

std::string_view HtmlTag::attribute(std::string_view wanted) const {
  for (const Attribute& held : attributes) {
    if (ascii::same_letters(held.name, wanted)) return held.value;
  }
  return {};
}

void scan_html(std::string_view html, const std::function<void(const HtmlTag&)>& on_tag,
               const std::function<void(std::string_view, bool)>& on_text) {
  HtmlTag tag;
  std::size_t inert_templates = 0;
  while (true) {
    const std::string_view text = take(html, find_markup(html));
    if (!text.empty()) on_text(text, inert_templates == 0);
    if (html.empty()) return;
    take(html, 1);
    if (html[0] == '!' || html[0] == '?') {
      skip_past(html, html.starts_with("!--") ? "-->" : ">");
    } else if (html[0] == '/') {
      take(html, 1);
      take_tag(html, tag);
      if (tag.name == "template" && inert_templates > 0) --inert_templates;
    } else {
      // In SVG, <title/> and <style/> are complete.
      const bool closed = take_tag(html, tag) && tag.name != "script";
      if (!closed && std::ranges::find(kRawText, tag.name) != kRawText.end()) {
        tag.content = take(html, find_end_tag(html, tag.name));
      }
      if (tag.name == "template" && (inert_templates > 0 || tag.attribute("shadowrootmode").empty())) {
        ++inert_templates;
      }
      if (on_tag) on_tag(tag);
    }
  }
}

std::string visible_text(std::string_view html) {
  std::string words;
  scan_html(html, {}, [&](std::string_view text, bool shown) {
    if (shown) append_words(words, text);
  });
  return words;
}

std::size_t visible_text_bytes(std::string_view html) {
  std::size_t bytes = 0;
  scan_html(html, {}, [&](std::string_view text, bool shown) {
    if (shown) bytes += text.size() - std::count_if(text.begin(), text.end(), ascii::is_space);
  });
  return bytes;
}

void append_words(std::string& words, std::string_view text) {
  for (skip_space(text); !text.empty(); skip_space(text)) {
    if (!words.empty()) words += ' ';
    words += take_until(text, ascii::is_space);
  }
}

}  // namespace prerenderd
