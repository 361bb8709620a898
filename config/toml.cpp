#include <toml++/toml.h>

#include "config/value.h"

namespace prerenderd::config {
namespace {

Value convert(const toml::node& node, std::string key) {
  Value value{.type = Value::Type::other, .key = std::move(key)};
  value.line = static_cast<int>(node.source().begin.line);
  if (const auto* table = node.as_table()) {
    value.type = Value::Type::table;
    for (const auto& [name, child] : *table)
      value.children.push_back(convert(child, std::string(name.str())));
  } else if (const auto* array = node.as_array()) {
    value.type = Value::Type::array;
    for (const auto& child : *array) value.children.push_back(convert(child, ""));
  } else if (const auto* text = node.as_string()) {
    value.type = Value::Type::string;
    value.text = text->get();
  } else if (const auto* integer = node.as_integer()) {
    value.type = Value::Type::integer;
    value.number = static_cast<double>(integer->get());
  } else if (const auto* real = node.as_floating_point()) {
    value.type = Value::Type::real;
    value.number = real->get();
  } else if (const auto* flag = node.as_boolean()) {
    value.type = Value::Type::boolean;
    value.text = flag->get() ? "true" : "false";
  }
  return value;
}

}  // namespace

Value parse_toml(std::string_view document) {
  try {
    return convert(toml::parse(document), "");
  } catch (const toml::parse_error& error) {
    throw SyntaxError(std::string(error.description()), static_cast<int>(error.source().begin.line));
  }
}

}  // namespace prerenderd::config
