#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"

namespace prerenderd::config {

// Why a value is unfit. It never repeats the value, which may be a secret.
struct Unfit : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A TOML value with its line. The readers throw Unfit.
struct Value {
  // `untyped` is text from the environment or --set, read as whatever its setting wants.
  enum class Type { untyped, string, integer, real, boolean, array, table, other };

  Type type = Type::untyped;
  std::string key;  // in its table
  std::string text;
  double number = 0;
  std::vector<Value> children;
  int line = 0;

  std::string as_string() const;
  double as_number() const;
  std::int64_t as_integer() const;
  bool as_boolean() const;
  Duration as_duration() const;
  Bytes as_bytes() const;
  Listen as_listen() const;
  std::string as_origin() const;
  std::string as_url() const;
  Pattern as_pattern() const;
  std::size_t as_choice(const std::vector<std::string_view>& names) const;
  std::vector<Value> as_list() const;
  const std::vector<Value>& as_table() const;
};

struct SyntaxError : Unfit {
  SyntaxError(const std::string& what, int at) : Unfit(what), line(at) {}
  int line;
};

// The root table. Throws SyntaxError.
Value parse_toml(std::string_view document);

// "; did you mean X?" for the closest of `known`, or "" if none is close.
std::string suggestion(std::string_view unknown, const std::vector<std::string_view>& known);

}  // namespace prerenderd::config
