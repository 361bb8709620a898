#include "scheduler/sitemap/mender.h"

#include <libxml/HTMLparser.h>
#include <libxml/chvalid.h>
#include <utf8cpp/utf8.h>

#include <array>
#include <bit>
#include <charconv>

#include "scheduler/base/ascii.h"
#include "scheduler/base/pattern.h"

namespace prerenderd::sitemap {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t kLookahead = 64;  // longer than any entity or closing tag that matters
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// The bytes that need a closer look: outside comments and CDATA, and inside them.
constexpr auto kStops = [] {
  std::array<std::array<bool, 256>, 2> stops{};
  for (auto& table : stops) {
    for (int c = 0; c < 0x20; ++c) table[c] = c != '\t' && c != '\n' && c != '\r';
    for (int c = 0x80; c < 0x100; ++c) table[c] = true;
  }
  stops[0]['&'] = stops[0]['!'] = true;
  stops[1]['>'] = true;
  return stops;
}();

std::string_view leading_name(std::string_view text) {
  const auto* const end = std::ranges::find_if_not(text, [](char c) {
    return ascii::is_letter(c) || ascii::is_digit(c) || c == ':' || c == '-' || c == '_' || c == '.';
  });
  return text.substr(0, end - text.begin());
}

bool is_root(std::string_view name) {
  name.remove_prefix(name.find(':') + 1);
  return std::ranges::any_of(std::array{"urlset", "sitemapindex", "rss", "feed", "rdf"},
                             [&](const char* root) { return ascii::same_letters(name, root); });
}

// The code point of "#233" or "#xE9"; 0 if it is out of range.
std::optional<unsigned> numbered_character(std::string_view reference) {
  const bool hex = ascii::starts_with_letters(reference, "#x");
  reference.remove_prefix(hex ? 2 : 1);
  unsigned code = 0;
  if (reference.empty() ||
      std::from_chars(reference.begin(), reference.end(), code, hex ? 16 : 10).ptr != reference.end()) {
    return std::nullopt;
  }
  return code;
}

// Of what stands between '&' and ';'. Nothing if that is no reference, and 0 if it is an unknown one.
std::optional<unsigned> referenced_character(std::string_view reference) {
  if (reference.starts_with('#')) return numbered_character(reference);
  if (reference.empty() || leading_name(reference) != reference) return std::nullopt;
  const htmlEntityDesc* known =
      htmlEntityLookup(reinterpret_cast<const xmlChar*>(std::string(reference).c_str()));
  return known ? known->value : 0;
}

}  // namespace

std::optional<Preamble> find_preamble(std::string_view head) {
  Preamble preamble;
  std::string_view declaration;
  for (std::size_t at = head.find('<'); at != npos; at = head.find('<', at + 1)) {
    const std::string_view rest = head.substr(at + 1);
    if (rest.starts_with("!--")) {
      at = head.find("-->", at);
      if (at == npos) break;
    } else if (rest.starts_with("?xml") && leading_name(rest.substr(1)) == "xml") {
      const std::size_t end = head.find('>', at);
      if (end == npos) break;
      declaration = head.substr(at, end + 1 - at);
      at = end;
    } else if (is_root(leading_name(rest))) {
      preamble.length = at;
      if (head.starts_with(kByteOrderMark)) preamble.mended = kByteOrderMark;
      // Text that can be read this far is not UTF-16, whatever it says. .NET declares that for any string.
      static const Pattern kEncoding(R"(encoding\s*=\s*["'][^"']*)");
      static const Pattern kUnicode("(?i)utf-?(8|16|32)|ucs|unicode");
      preamble.utf8 = kUnicode.matches(kEncoding.find(declaration).value_or("utf-8"));
      if (preamble.utf8) declaration = {};
      preamble.mended += declaration;
      const auto lines = std::ranges::count(head.substr(0, at), '\n') - std::ranges::count(declaration, '\n');
      preamble.mended.append(lines, '\n');
      return preamble;
    } else if (!leading_name(rest).empty()) {
      preamble.has_output = true;
    }
  }
  return std::nullopt;
}

std::string_view Mender::mend(std::string_view piece, bool last) {
  held_ += piece;
  out_.clear();
  const std::string_view text = held_;
  std::size_t end = text.size();
  if (!last) {
    if (end < 3 * kLookahead) return {};
    end -= kLookahead;
    const std::size_t tag = text.substr(end - kLookahead, kLookahead).rfind('<');
    if (tag != npos) end -= kLookahead - tag;
    // A closing mark is recognised by looking back, so it must stay in one piece too.
    if (const std::size_t close = text.substr(end, 2).find('>'); tag == npos && close != npos)
      end += close + 1;
  }

  std::size_t at = 0;
  while (at < end) {
    const bool* const stops = kStops[in_comment_or_cdata() ? 1 : 0].data();
    const char* const bytes = text.data();
    const std::size_t from = at;
    while (at < end && !stops[static_cast<unsigned char>(bytes[at])]) ++at;
    out_.append(bytes + from, at - from);
    if (at < end) at += mend_token(text.substr(at));
  }
  held_.erase(0, at);
  return out_;
}

std::size_t Mender::mend_token(std::string_view rest) {
  const char c = rest[0];
  if (c == '&') return mend_ampersand(rest);
  if (ascii::is_control(c)) {
    out_ += ascii::is_space(c) ? '\t' : kUnreadable;
    return 1;
  }
  if (rest.starts_with("\xEF\xBF\xBE") || rest.starts_with("\xEF\xBF\xBF")) {
    out_ += kUnreadable;
    return 3;
  }
  if (utf8_ && static_cast<unsigned char>(c) >= 0x80) {
    const std::string_view next = rest.substr(0, 4);
    const auto valid = static_cast<std::size_t>(utf8::find_invalid(next.begin(), next.end()) - next.begin());
    const std::size_t length = valid == 0 ? 1 : std::countl_one(static_cast<unsigned char>(c));
    if (valid == 0) out_ += kUnreadable;
    if (valid > 0) out_ += rest.substr(0, length);
    return length;
  }
  if (c == '!' && out_.ends_with('<')) {
    if (rest.starts_with("!--")) closer_ = "-->";
    if (rest.starts_with("![CDATA[")) closer_ = "]]>";
  }
  out_ += c;
  if (c == '>' && out_.ends_with(closer_)) closer_ = {};
  return 1;
}

std::size_t Mender::mend_ampersand(std::string_view rest) {
  const std::size_t semicolon = rest.substr(0, kLookahead).find(';');
  const std::string_view reference = rest.substr(1, semicolon == npos ? 0 : semicolon - 1);
  if (reference == "amp") {
    out_ += "&amp;";
  } else if (const std::optional<unsigned> code = referenced_character(reference); !code) {
    out_ += "&amp;";
    return 1;
  } else if (xmlIsCharQ(*code)) {
    out_.append("&#").append(std::to_string(*code)).append(";");
  } else {
    out_ += kUnreadable;
  }
  return semicolon + 1;
}

}  // namespace prerenderd::sitemap
