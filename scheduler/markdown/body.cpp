#include "scheduler/markdown/body.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "scheduler/base/ascii.h"
#include "scheduler/markdown/writer.h"
#include "scheduler/url/url.h"

namespace prerenderd::markdown {
namespace {

using Gap = Writer::Gap;
using Style = Writer::Style;

// Lists and quotes within more than this many others are written at their parent's level.
constexpr std::size_t kMaxNesting = 10;
// No cell spans past this column.
constexpr std::size_t kSpannedColumns = 32;

std::size_t number(std::string_view text, std::size_t otherwise) {
  text = text.substr(0, 8);  // Markdown numbers no list item with more than nine digits
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

bool is_cell(const Node& node) {
  return node.tag == Tag::cell || node.tag == Tag::header_cell;
}

// Apps put a badge beside a label, or a new price beside the old, and leave the space between to CSS.
bool are_set_apart(const Node& first, const Node& second) {
  if (first.tag == Tag::text || second.tag == Tag::text || second.size == 1) return false;
  const std::string_view start = second.descendants().front().text;
  return first.attribute("class") != second.attribute("class") && start.find_first_of(".,:;!?%)'") != 0;
}

// Highlighters name it on the block or on the element within.
std::string_view language_of(const Node& pre) {
  const auto is_name = [](char c) {
    return ascii::is_letter(c) || ascii::is_digit(c) || c == '+' || c == '#' || c == '-';
  };
  for (const Node& node : std::span(&pre, std::min<std::size_t>(pre.size, 3))) {
    std::string_view name = node.attribute(node.has("data-lang") ? "data-lang" : "data-language");
    std::string_view classes = node.attribute("class");
    for (std::string_view word = next_word(classes); name.empty() && !word.empty();
         word = next_word(classes)) {
      if (word.starts_with("language-") || word.starts_with("lang-")) name = word.substr(word.find('-') + 1);
    }
    if (!name.empty() && std::ranges::all_of(name, is_name)) return name;
  }
  return {};
}

class Body {
 public:
  Body(const Content& content, std::string_view base, std::size_t budget)
      : content_(content), base_(base), budget_(budget) {}

  std::string write() {
    for (const Node* top : content_.tops()) write(*top);
    return out_.finish();
  }

 private:
  void write(const Node& node) {
    if (node.tag == Tag::text) return out_.text(node.text);
    if (!content_.includes(node)) return;
    if (out_.size() > budget_) return between(Gap::space, node);
    switch (node.tag) {
      case Tag::span:
        return children(node);
      case Tag::spaced:
        return between(Gap::space, node);
      case Tag::line_break:
        return out_.gap(Gap::line_break);
      case Tag::strong:
        return styled(Style::strong, node);
      case Tag::emphasis:
        return styled(Style::emphasis, node);
      case Tag::deleted:
        return styled(Style::deleted, node);
      case Tag::code:
        return code(node);
      case Tag::pre:
        return out_.code_block(verbatim(node), language_of(node));
      case Tag::anchor:
        return link(node);
      case Tag::image:
        return image(node);
      case Tag::meta:
      case Tag::link:
      case Tag::base:
        return;
      default:
        return out_.on_one_line() ? between(Gap::space, node) : block(node);
    }
  }

  void block(const Node& node) {
    switch (node.tag) {
      case Tag::heading:
        out_.begin_heading(node.text[1] - '0');
        children(node);
        return out_.end_heading();
      case Tag::list:
      case Tag::numbered_list:
        return list(node);
      case Tag::item:
        return item(node);
      case Tag::quote:
        out_.gap(Gap::paragraph);
        contained(node, "> ", "> ");
        break;
      case Tag::rule:
        out_.gap(Gap::paragraph);
        out_.markup_line("***");
        break;
      case Tag::table:
        return table(node);
      default:
        return between(Gap::paragraph, node);
    }
    out_.gap(Gap::paragraph);
  }

  void children(const Node& node) {
    const Node* before = nullptr;
    node.each_child([&](const Node& child) {
      if (before != nullptr && are_set_apart(*before, child)) out_.end_word();
      write(child);
      before = &child;
    });
  }

  void between(Gap gap, const Node& node) {
    out_.gap(gap);
    children(node);
    out_.gap(gap);
  }

  void styled(Style style, const Node& node) {
    out_.begin(style);
    children(node);
    out_.end(style);
  }

  void contained(const Node& node, std::string marker, std::string indent) {
    if (out_.depth() >= kMaxNesting) return between(Gap::paragraph, node);
    out_.begin_container(std::move(marker), std::move(indent));
    children(node);
    out_.end_container();
  }

  void list(const Node& node) {
    const std::optional<std::size_t> outer = std::exchange(next_number_, std::nullopt);
    if (node.tag == Tag::numbered_list) next_number_ = number(node.attribute("start"), 1);
    // Only a list that starts at 1 can follow a line of text with no empty line between.
    out_.gap(out_.depth() > 0 && next_number_.value_or(1) == 1 ? Gap::line : Gap::paragraph);
    children(node);
    out_.gap(Gap::paragraph);
    next_number_ = outer;
  }

  void item(const Node& node) {
    const std::string marker = next_number_ ? fmt::format("{}. ", (*next_number_)++) : "- ";
    contained(node, marker, std::string(marker.size(), ' '));
  }

  // The text as it stands, with a line for each block: some highlighters make one of each line.
  std::string verbatim(const Node& node) const {
    std::string text;
    add_verbatim(node, text);
    return text;
  }

  void add_verbatim(const Node& node, std::string& text) const {
    if (!content_.includes(node) || node.tag == Tag::spaced) return;  // such as a button that copies the code
    if (node.tag == Tag::text) text += node.text;
    const auto end_line = [&] {
      if ((node.tag == Tag::block || node.tag == Tag::item || node.tag == Tag::row) && !text.ends_with('\n'))
        text += '\n';
    };
    if (node.tag == Tag::line_break) text += '\n';
    end_line();
    node.each_child([&](const Node& child) { add_verbatim(child, text); });
    end_line();
  }

  void code(const Node& node) {
    const bool has_lines = std::ranges::any_of(node.descendants(), [](const Node& within) {
      return within.tag == Tag::block || within.tag == Tag::pre || within.tag == Tag::line_break;
    });
    has_lines ? out_.code_block(verbatim(node), language_of(node)) : out_.code(verbatim(node));
  }

  void link(const Node& node) {
    auto url =
        node.has("href") && !out_.in_link() ? absolute_url(base_, node.attribute("href")) : std::nullopt;
    // A heading that links to itself is only a way to copy its address.
    if (!url || (out_.in_heading() && node.attribute("href").starts_with('#'))) return children(node);
    // A link around a whole card stands on a line of its own.
    const bool card = !out_.on_one_line() && std::ranges::any_of(node.descendants(), [](const Node& within) {
      return within.tag == Tag::block || within.tag == Tag::heading;
    });
    if (card) out_.gap(Gap::paragraph);
    out_.begin_link(std::move(*url));
    children(node);
    out_.end_link();
    if (card) out_.gap(Gap::paragraph);
  }

  // A lazy image keeps its address in data-src, and has a placeholder or nothing in src.
  void image(const Node& node) {
    std::string_view candidates = node.attribute("srcset");
    std::string_view first = next_word(candidates);
    if (first.ends_with(',')) first.remove_suffix(1);
    for (const std::string_view source : {node.attribute("data-src"), node.attribute("src"), first}) {
      if (const auto url = source.empty() ? std::nullopt : absolute_url(base_, source))
        return out_.image(node.attribute("alt"), *url);
    }
    out_.text(node.attribute("alt"));
  }

  // For each row, its cells by column, with null where another cell spans.
  using Grid = std::vector<std::vector<const Node*>>;

  // Adds the rows under `node`, and writes whatever else is there, such as the caption.
  void add_rows(const Node& node, Grid& grid, std::array<std::size_t, kSpannedColumns>& taken_until) {
    node.each_child([&](const Node& child) {
      if (!content_.includes(child)) return;
      if (child.tag == Tag::block) return add_rows(child, grid, taken_until);
      if (child.tag != Tag::row) return write(child);
      std::vector<const Node*>& row = grid.emplace_back();
      child.each_child([&](const Node& cell) {
        if (!content_.includes(cell)) return;
        if (!is_cell(cell)) return write(cell);
        while (row.size() < kSpannedColumns && taken_until.at(row.size()) >= grid.size())
          row.push_back(nullptr);
        const std::size_t first = row.size();
        const std::size_t end = std::min(first + number(cell.attribute("colspan"), 1), kSpannedColumns);
        row.push_back(&cell);
        row.resize(std::max(row.size(), end));
        for (std::size_t column = first; column < end; ++column)
          taken_until.at(column) = grid.size() + number(cell.attribute("rowspan"), 1) - 1;
      });
      if (row.empty()) grid.pop_back();
    });
  }

  // A cell of Markdown is one line, so a table that lays out larger things is written as those things.
  void table(const Node& node) {
    const bool layout =
        node.attribute("role") == "presentation" ||
        std::ranges::any_of(node.descendants(), [](const Node& within) {
          return within.tag == Tag::table || within.tag == Tag::pre || within.tag == Tag::heading;
        });
    if (layout) return between(Gap::paragraph, node);
    Grid grid;
    std::array<std::size_t, kSpannedColumns> taken_until{};
    out_.gap(Gap::paragraph);
    add_rows(node, grid, taken_until);
    if (grid.empty()) return;
    const auto heads = [](const Node* cell) {
      return cell == nullptr || cell->tag == Tag::header_cell || cell->size == 1;
    };
    if (!std::ranges::all_of(grid.front(), heads)) grid.emplace(grid.begin());
    const std::size_t columns = std::ranges::max_element(grid, {}, &Grid::value_type::size)->size();
    grid.front().resize(columns);

    out_.gap(Gap::paragraph);
    for (const auto& row : grid) {
      out_.markup_line("|");
      for (const Node* cell : row) {
        out_.begin_cell();
        if (cell != nullptr) children(*cell);
        out_.end_cell();
      }
      if (&row != &grid.front()) continue;
      out_.markup_line(fmt::format("|{}", fmt::join(std::vector<std::string_view>(columns, " --- |"), "")));
    }
    out_.gap(Gap::paragraph);
  }

  const Content& content_;
  std::string_view base_;
  std::size_t budget_;
  Writer out_;
  std::optional<std::size_t> next_number_;  // within a numbered list
};

}  // namespace

std::string write_body(const Content& content, std::string_view base, std::size_t budget) {
  return Body(content, base, budget).write();
}

std::optional<std::string> absolute_url(std::string_view base, std::string_view reference) {
  std::optional<std::string> url = resolve_url(base, ascii::trim(reference));
  const auto is_scheme = [&](std::string_view scheme) { return ascii::starts_with_letters(*url, scheme); };
  if (url && std::ranges::none_of(std::array{"https:", "http:", "mailto:", "tel:"}, is_scheme)) url.reset();
  return url;
}

}  // namespace prerenderd::markdown
