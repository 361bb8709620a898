#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace re2 {
class RE2;
}

namespace prerenderd {

// An unanchored RE2 expression. Cheap to copy, and safe to share between threads.
class Pattern {
 public:
  // Throws std::invalid_argument with RE2's reason.
  explicit Pattern(const std::string& expression = "");

  bool matches(std::string_view text) const;
  // The first match, as a part of `text`.
  std::optional<std::string_view> find(std::string_view text) const;
  // The whole match, then each group.
  std::optional<std::vector<std::string>> captures(std::string_view text) const;
  int groups() const;
  const std::string& expression() const;
  bool operator==(const Pattern& other) const { return expression() == other.expression(); }

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

// For the paths of normalised URLs: `/café` and `/caf%c3%a9` both become `/caf%C3%A9`.
Pattern path_pattern(std::string_view expression);

}  // namespace prerenderd
