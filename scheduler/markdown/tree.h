#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

namespace prerenderd::markdown {

// What an element means to a reader. Those with no meaning of their own are a `span` or a `block`.
// clang-format off
enum class Tag : std::uint8_t {
  text, span, spaced, block, unseen,
  title, meta, link, base, script,
  main, article, section, header_or_footer, aside, nav, dialog,
  heading, list, numbered_list, item, quote, pre, rule, table, caption, row, cell, header_cell,
  anchor, image, line_break, code, strong, emphasis, deleted,
};
// clang-format on

// An element or a run of text. Nodes lie in document order, so an element's descendants follow it.
struct Node {
  using Attribute = std::pair<std::string_view, std::string_view>;

  Tag tag = Tag::block;
  std::uint32_t size = 1;  // with its descendants
  std::string_view text;   // with entities decoded; of an element, its name
  std::span<const Attribute> attributes;

  bool has(std::string_view name) const;
  // Empty if absent.
  std::string_view attribute(std::string_view name) const;
  std::span<const Node> descendants() const { return {this + 1, size - 1}; }

  template <class Visit>
  void each_child(Visit visit) const {
    for (const Node* child = this + 1; child != this + size; child += child->size) visit(*child);
  }
};

// A page as libxml2 reads it. Code may recurse over it: where a page nests deeper than a browser would let
// it, the rest is kept as text alone.
class Tree {
 public:
  explicit Tree(std::string_view html);

  const Node& root() const { return nodes_.front(); }

 private:
  class Builder;

  std::pmr::monotonic_buffer_resource memory_;  // of all that nodes point to
  std::vector<Node> nodes_;
};

}  // namespace prerenderd::markdown
