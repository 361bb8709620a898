#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scheduler/sitemap/format.h"

namespace prerenderd::sitemap {

struct Element {
  std::string_view name;
  std::string_view prefix;
  std::string_view space;  // the namespace; empty if the prefix is not declared
  std::string href;
  std::string rel;
  std::string base;  // xml:base
  int line = 0;
};

// Picks locations out of the elements of a URL set, an index, an RSS feed or an Atom feed.
class Entries {
 public:
  Entries(Findings& findings, std::string base) : findings_(findings), bases_{{0, std::move(base)}} {}

  // The element's views must live as long as this.
  void open(const Element& element);
  void text(std::string_view piece);
  void close();

  int depth() const { return depth_; }
  bool ended() const { return !root_.empty() && depth_ == 0; }
  // The root element's name, with its prefix.
  const std::string& root() const { return root_; }

 private:
  enum class Kind { urlset, index, rss, atom };

  void open_root(const Element& element);
  void open_entry(const Element& element);
  void open_field(const Element& element);
  void close_entry();

  Findings& findings_;
  std::vector<std::pair<int, std::string>> bases_;  // with the depth that set each
  std::string root_;
  Kind kind_ = Kind::urlset;
  int depth_ = 0;
  int first_entry_line_ = 0;

  int entry_depth_ = 0;  // 0 outside an entry
  std::string_view prefix_;
  std::string_view space_;
  int line_ = 0;
  bool child_ = false;
  std::string location_;
  std::string fallback_;  // an item's guid, or an entry's own text
  std::string lastmod_;
  std::string* field_ = nullptr;  // where text goes now
};

}  // namespace prerenderd::sitemap
