#pragma once

#include <vector>

#include "scheduler/markdown/tree.h"

namespace prerenderd::markdown {

// Which parts of a page a reader came for.
class Content {
 public:
  // How much is left out. A page that comes out empty is tried again with the next.
  enum class Scope { main, without_furniture, all };

  Content(const Node& root, Scope scope);

  // The elements to write, in order.
  const std::vector<const Node*>& tops() const { return tops_; }
  bool includes(const Node& node) const { return !left_out_[&node - &root_]; }

 private:
  void survey(const Node& node, bool in_main, bool in_section);
  bool holds_content(const Node& node) const;

  const Node& root_;
  Scope scope_;
  std::vector<const Node*> landmarks_;  // main elements, articles and first-level headings, in order
  std::vector<bool> left_out_;
  std::vector<const Node*> tops_;
};

// Takes the first word off a list such as a `class` attribute. Empty at the end.
std::string_view next_word(std::string_view& words);

}  // namespace prerenderd::markdown
