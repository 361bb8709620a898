#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace prerenderd::markdown {

// Markdown's syntax. Gaps, markers and styles wait for the text that they belong to, so an empty element
// leaves no trace. Whatever is given as text is escaped, and can never become markup.
class Writer {
 public:
  enum class Gap { none, space, line_break, line, paragraph };
  enum class Style { strong, emphasis, deleted };

  void text(std::string_view text);
  void code(std::string_view text);
  void image(std::string_view description, std::string_view url);
  // The widest of the gaps between two pieces of text is the one written.
  void gap(Gap gap);
  // A space, unless the last text ends in a sign or a single letter, which may belong to what follows.
  void end_word();

  // Each begin needs its end.
  void begin(Style style) { ++wanted_.at(static_cast<std::size_t>(style)); }
  void end(Style style) { --wanted_.at(static_cast<std::size_t>(style)); }
  void begin_link(std::string url);
  void end_link();
  void begin_heading(std::size_t level);
  void end_heading();
  // A list item or a quote: `marker` goes before its first line, and `indent` before the others.
  void begin_container(std::string marker, std::string indent);
  void end_container();
  // It goes on from a markup_line("|") or from the cell before.
  void begin_cell();
  void end_cell();

  void code_block(std::string_view text, std::string_view language);
  // A line of the caller's own markup, such as a rule.
  void markup_line(std::string_view markup);

  // Within a link, a heading or a table cell, where no block can start and every gap is a space.
  bool on_one_line() const { return in_link_ || in_heading_ || in_cell_; }
  bool in_link() const { return in_link_; }
  bool in_heading() const { return in_heading_; }
  std::size_t depth() const { return containers_.size(); }
  std::size_t size() const { return out_.size(); }
  std::string finish();

 private:
  struct Container {
    std::string marker;
    std::string indent;
    bool begun = false;
  };

  void write_gap();
  void start_line();
  void close_styles(std::size_t keep);
  void start_inline();
  bool needs_escape(std::string_view rest) const;
  void write_url(std::string_view url);

  std::string out_;
  std::size_t line_start_ = 0;  // past the markers and indents
  Gap gap_ = Gap::line;
  std::vector<Container> containers_;
  std::array<int, 3> wanted_{};
  std::vector<Style> open_;
  std::size_t heading_level_ = 0;  // until it is written
  std::string link_url_;
  bool link_open_ = false;
  bool in_link_ = false;
  bool in_heading_ = false;
  bool in_cell_ = false;
};

// The text with each run of white space as one space, and none at either end.
std::string collapse(std::string_view text);

}  // namespace prerenderd::markdown
