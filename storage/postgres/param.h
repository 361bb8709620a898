#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "scheduler/base/time.h"

namespace prerenderd::storage {

struct Bytea {
  std::string_view bytes;
};

// A statement's parameter in PostgreSQL's text form. A Duration is an interval, a WallTime a timestamptz.
class Param {
 public:
  // Text that PostgreSQL cannot hold (NUL, broken UTF-8) is replaced, not refused.
  Param(std::string_view text);
  Param(const std::string& text) : Param(std::string_view(text)) {}
  Param(const char* text) : Param(std::string_view(text)) {}
  Param(Bytea value);
  Param(bool value) : text_(value ? "t" : "f") {}
  Param(double value);
  Param(Duration value);
  Param(WallTime value);
  Param(std::nullopt_t) {}
  template <class T>
    requires std::integral<T> || std::is_enum_v<T>
  Param(T value) : text_(std::to_string(static_cast<std::int64_t>(value))) {}
  template <class T>
  Param(const std::optional<T>& value) : Param(value ? Param(*value) : Param(std::nullopt)) {}

  // An array of what `pick` (a function or a member pointer) gives for each item, for unnest().
  template <class Range, class Pick = std::identity>
  static Param array(const Range& items, Pick pick = {}) {
    Param list("{");
    for (const auto& item : items) list.append(Param(std::invoke(pick, item)));
    list.text_->push_back('}');
    return list;
  }

  const std::optional<std::string>& text() const { return text_; }

 private:
  void append(const Param& element);

  std::optional<std::string> text_;
};

}  // namespace prerenderd::storage
