#include "scheduler/markdown/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "scheduler/base/ascii.h"

namespace prerenderd::markdown {
namespace {

constexpr std::array<std::string_view, 3> kStyleMarks{"**", "*", "~~"};

bool is_alphanumeric(char c) {
  return ascii::is_letter(c) || ascii::is_digit(c);
}

// The bytes of the white space or control character that starts the text, or 0. Some readers of Markdown and
// YAML take U+0085, U+2028 and U+2029 for the end of a line.
std::size_t leading_space(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first <= ' ' || first == 0x7f) return 1;
  if (first == 0xc2 && text.size() > 1 && static_cast<unsigned char>(text[1]) <= 0xa0) return 2;
  return first == 0xe2 && (text.starts_with("\u2028") || text.starts_with("\u2029")) ? 3 : 0;
}

// Whether the text starts like "&amp;", or could with what follows it.
bool may_be_entity(std::string_view text) {
  const auto* const end =
      std::find_if_not(text.begin() + 1, text.end(), [](char c) { return is_alphanumeric(c) || c == '#'; });
  return end == text.end() || *end == ';';
}

// More backticks than the text has in a row.
std::string fence_for(std::string_view text, std::size_t least) {
  std::size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  return std::string(least, '`');
}

}  // namespace

std::string collapse(std::string_view text) {
  std::string words;
  for (bool spaced = false; !text.empty();) {
    const std::size_t space = leading_space(text);
    if (space == 0) words.append(spaced && !words.empty() ? " " : "").push_back(text[0]);
    spaced = space > 0;
    text.remove_prefix(std::max<std::size_t>(space, 1));
  }
  return words;
}

void Writer::gap(Gap gap) {
  if (gap == Gap::line_break && gap_ == Gap::line_break) gap = Gap::paragraph;
  // The blocks at the start of a list item must not part it from the item before.
  const bool at_marker = !containers_.empty() && !containers_.back().begun;
  if (!at_marker) gap_ = std::max(gap_, on_one_line() ? Gap::space : gap);
}

void Writer::end_word() {
  if (out_.size() >= 2 && std::all_of(out_.end() - 2, out_.end(), is_alphanumeric)) gap(Gap::space);
}

void Writer::start_line() {
  for (Container& container : containers_)
    out_ += std::exchange(container.begun, true) ? container.indent : container.marker;
  line_start_ = out_.size();
}

void Writer::close_styles(std::size_t keep) {
  for (; open_.size() > keep; open_.pop_back())
    out_ += kStyleMarks.at(static_cast<std::size_t>(open_.back()));
}

void Writer::write_gap() {
  const Gap gap = std::exchange(gap_, Gap::none);
  if (gap == Gap::space) out_ += ' ';
  if (gap <= Gap::space) return;
  close_styles(0);
  if (!out_.empty()) out_ += gap == Gap::line_break ? "  \n" : "\n";
  if (!out_.empty() && gap == Gap::paragraph) {
    for (const Container& container : containers_) out_ += container.begun ? container.indent : "";
    while (out_.back() == ' ') out_.pop_back();
    out_ += '\n';
  }
  start_line();
}

// Writes all that has waited for a piece of text. Styles open inside a link, so that the two always nest.
void Writer::start_inline() {
  const bool opens_link = in_link_ && !link_open_;
  const auto unwanted = [this](Style style) { return wanted_.at(static_cast<std::size_t>(style)) == 0; };
  close_styles(opens_link ? 0 : std::ranges::find_if(open_, unwanted) - open_.begin());
  write_gap();
  if (heading_level_ > 0) out_.append(std::exchange(heading_level_, 0), '#').push_back(' ');
  if (opens_link) {
    if (out_.ends_with('!')) out_.insert(out_.size() - 1, "\\");
    out_ += '[';
    link_open_ = true;
  }
  for (const Style style : {Style::strong, Style::emphasis, Style::deleted}) {
    if (unwanted(style) || std::ranges::find(open_, style) != open_.end()) continue;
    open_.push_back(style);
    out_ += kStyleMarks.at(static_cast<std::size_t>(style));
  }
}

// Whether the first character would be markup where the output stands now.
bool Writer::needs_escape(std::string_view rest) const {
  const std::string_view line = std::string_view(out_).substr(line_start_);
  switch (rest[0]) {
    case '\\':
    case '`':
    case '*':
    case '~':
    case '[':
    case ']':
      return true;
    case '<':
      return !rest.starts_with("< ");
    case '_':
      return line.empty() || !is_alphanumeric(line.back()) || rest.size() == 1 || !is_alphanumeric(rest[1]);
    case '&':
      return may_be_entity(rest);
    case '#':
      return line.empty() || (in_heading_ && line.back() == ' ');
    case '|':
      return line.empty() || in_cell_;
    case '>':
    case '-':
    case '+':
    case '=':
    case ':':
      return line.empty();
    case '.':
    case ')':
      return !line.empty() && line.size() < 10 && std::ranges::all_of(line, ascii::is_digit) &&
             (rest.size() == 1 || leading_space(rest.substr(1)) > 0);
    default:
      return false;
  }
}

void Writer::text(std::string_view text) {
  for (bool started = false; !text.empty();) {
    if (const std::size_t space = leading_space(text); space > 0) {
      gap(Gap::space);
      text.remove_prefix(space);
      continue;
    }
    if (!std::exchange(started, true)) start_inline();
    write_gap();
    if (needs_escape(text)) out_ += '\\';
    const auto* const end = std::find_if_not(text.begin() + 1, text.end(), is_alphanumeric);
    out_.append(text.begin(), end);
    text = {end, text.end()};
  }
}

void Writer::code(std::string_view text) {
  const std::string words = collapse(text);
  if (!text.empty() && ascii::is_space(text.front())) gap(Gap::space);
  if (words.empty()) return;
  start_inline();
  const std::string fence = fence_for(words, 1);
  const std::string_view padding = fence.size() > 1 ? " " : "";
  out_.append(out_.ends_with('`') ? " " : "").append(fence).append(padding);
  for (const char c : words) out_.append(c == '|' && in_cell_ ? "\\" : "").push_back(c);
  out_.append(padding).append(fence);
  if (ascii::is_space(text.back())) gap(Gap::space);
}

void Writer::write_url(std::string_view url) {
  out_ += "](";
  const bool semicolon = url.find(';') != std::string_view::npos;
  for (; !url.empty(); url.remove_prefix(1)) {
    const char c = url[0];
    if (c == '&' && semicolon && may_be_entity(url)) out_ += '\\';
    if (ascii::is_control(c) || c == ' ' || c == '(' || c == ')' || c == '<' || c == '>' || c == '\\' ||
        c == '|' || c == '`') {
      out_ += fmt::format("%{:02X}", c);
    } else {
      out_ += c;
    }
  }
  out_ += ')';
}

void Writer::image(std::string_view description, std::string_view url) {
  start_inline();
  out_ += "![";
  const std::string words = collapse(description);
  for (std::string_view rest = words; !rest.empty(); rest.remove_prefix(1))
    out_.append(needs_escape(rest) ? "\\" : "").push_back(rest[0]);
  write_url(url);
}

void Writer::begin_link(std::string url) {
  link_url_ = std::move(url);
  in_link_ = true;
}

void Writer::end_link() {
  in_link_ = false;
  if (!std::exchange(link_open_, false)) return;
  close_styles(0);
  write_url(link_url_);
}

void Writer::begin_heading(std::size_t level) {
  gap(Gap::paragraph);
  heading_level_ = level;
  in_heading_ = true;
}

void Writer::end_heading() {
  heading_level_ = 0;
  in_heading_ = false;
  gap(Gap::paragraph);
}

void Writer::begin_container(std::string marker, std::string indent) {
  gap(Gap::line);
  containers_.push_back({std::move(marker), std::move(indent)});
}

// The blocks at its end must not part a list item from the next.
void Writer::end_container() {
  if (containers_.back().begun) gap_ = Gap::line;
  containers_.pop_back();
}

void Writer::begin_cell() {
  gap_ = Gap::space;
  in_cell_ = true;
}

void Writer::end_cell() {
  close_styles(0);
  out_ += " |";
  gap_ = Gap::none;
  in_cell_ = false;
}

void Writer::markup_line(std::string_view markup) {
  gap_ = std::max(gap_, Gap::line);
  write_gap();
  out_ += markup;
  gap_ = Gap::line;
}

void Writer::code_block(std::string_view text, std::string_view language) {
  if (on_one_line()) return code(text);
  while (!text.empty() && ascii::is_space(text.back())) text.remove_suffix(1);
  while (text.starts_with('\n') || text.starts_with('\r')) text.remove_prefix(1);
  if (text.empty()) return;
  const std::string fence = fence_for(text, 3);
  gap(Gap::paragraph);
  markup_line(fence + std::string(language));
  // Every kind of line end gets the containers' indents, or the code would break out of them.
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    markup_line(line);
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  }
  markup_line(fence);
  gap(Gap::paragraph);
}

std::string Writer::finish() {
  close_styles(0);
  if (!out_.empty()) out_ += '\n';
  return std::move(out_);
}

}  // namespace prerenderd::markdown
