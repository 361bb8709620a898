#include "config/value.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <sstream>

#include "scheduler/url/url.h"

namespace prerenderd::config {
namespace {

using Units = std::map<std::string, double>;

// Sums parts such as "1h30m" or "1.5 GiB".
double quantity(const Value& value, const Units& units, const char* complaint) {
  static const Pattern part(R"(^\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*)");
  if (value.type != Value::Type::string && value.type != Value::Type::untyped) throw Unfit(complaint);
  std::string rest = value.as_string();
  double total = 0;
  do {
    const auto found = part.captures(rest);
    if (!found || !units.contains(found->at(2))) throw Unfit(complaint);
    total += std::strtod(found->at(1).c_str(), nullptr) * units.at(found->at(2));
    rest.erase(0, found->at(0).size());
  } while (!rest.empty());
  return std::min(total, 1e18);
}

Value parse_literal(const std::string& text) {
  Value literal = parse_toml("value = " + text).children.at(0);
  literal.line = 0;
  return literal;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Value::as_string() const {
  if (type == Type::string) return text;
  if (type != Type::untyped) throw Unfit("must be a string in quotes");
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return quoted ? text.substr(1, text.size() - 2) : text;
}

double Value::as_number() const {
  double parsed = number;
  if (type == Type::untyped) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), parsed);
    if (error != std::errc() || end != text.data() + text.size()) throw Unfit("must be a number");
  } else if (type != Type::integer && type != Type::real) {
    throw Unfit("must be a number, without quotes");
  }
  if (!std::isfinite(parsed)) throw Unfit("must be a finite number");
  return parsed;
}

std::int64_t Value::as_integer() const {
  const double parsed = as_number();
  if (parsed != std::floor(parsed)) throw Unfit("must be a whole number");
  return static_cast<std::int64_t>(std::clamp(parsed, -1e18, 1e18));
}

bool Value::as_boolean() const {
  if ((type != Type::boolean && type != Type::untyped) || (text != "true" && text != "false")) {
    throw Unfit("must be true or false, without quotes");
  }
  return text == "true";
}

Duration Value::as_duration() const {
  static const Units units{{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
  return Duration(std::llround(
      quantity(*this, units, R"(must be a duration such as "200ms", "30s", "15m", "2h" or "7d")")));
}

Bytes Value::as_bytes() const {
  static const Units units{{"B", 1},    {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30},
                           {"KB", 1e3}, {"kB", 1e3},      {"MB", 1e6},      {"GB", 1e9}};
  return {static_cast<std::size_t>(
      quantity(*this, units, R"(must be a size such as "512KiB", "256MiB" or "2GiB")"))};
}

Listen Value::as_listen() const {
  static const Pattern form(R"(^(?:\[(.+)\]|([^:]+)):(\d{1,5})$)");
  const auto parts = form.captures(type == Type::integer ? "" : as_string());
  if (parts) {
    const bool six = !parts->at(1).empty();
    const std::string address = six ? parts->at(1) : parts->at(2) == "localhost" ? "127.0.0.1" : parts->at(2);
    const int port = std::stoi(parts->at(3));
    in6_addr parsed{};
    if (port <= 65535 && inet_pton(six ? AF_INET6 : AF_INET, address.c_str(), &parsed) == 1) {
      return {address, static_cast<std::uint16_t>(port)};
    }
  }
  throw Unfit(R"(must be an address and a port, such as "127.0.0.1:3000" or "[::1]:3000")");
}

std::string Value::as_url() const {
  auto url = normalize_url(as_string());
  if (!url) throw Unfit("must be a URL that starts with https:// or http://");
  return *url;
}

std::string Value::as_origin() const {
  const std::string url = as_url();
  if (path_and_query_of(url) != "/")
    throw Unfit(R"(must be an origin with no path, such as "https://shop.example")");
  return std::string(origin_of(url));
}

Pattern Value::as_pattern() const {
  try {
    return path_pattern(as_string());
  } catch (const std::invalid_argument& error) {
    throw Unfit(fmt::format("is not an RE2 expression: {}", error.what()));
  }
}

std::size_t Value::as_choice(const std::vector<std::string_view>& names) const {
  const auto found = std::ranges::find(names, as_string());
  if (found == names.end()) throw Unfit(fmt::format(R"(must be one of "{}")", fmt::join(names, R"(", ")")));
  return found - names.begin();
}

std::vector<Value> Value::as_list() const {
  if (type == Type::array) return children;
  if (type != Type::untyped) throw Unfit("must be a list in [brackets]");
  if (text.starts_with('[')) return parse_literal(text).as_list();
  std::vector<Value> items;
  std::istringstream parts(text);
  for (std::string item; std::getline(parts >> std::ws, item, ',');) {
    items.push_back({.text = item.erase(item.find_last_not_of(' ') + 1)});
  }
  return items;
}

const std::vector<Value>& Value::as_table() const {
  if (type != Type::table) throw Unfit("must be a table");
  return children;
}

std::string suggestion(std::string_view unknown, const std::vector<std::string_view>& known) {
  std::string_view best;
  std::size_t least = std::max<std::size_t>(3, unknown.size() / 2 + 1);
  const std::string_view leaf = unknown.substr(unknown.rfind('.') + 1);
  for (const auto name : known) {
    std::size_t distance = edit_distance(unknown, name);
    // A right name under the wrong [table] is close too.
    if (name.substr(name.rfind('.') + 1) == leaf) distance = std::min(distance, 2 + distance / 8);
    if (distance < least) std::tie(best, least) = std::pair(name, distance);
  }
  return best.empty() ? "" : fmt::format("; did you mean {}?", best);
}

}  // namespace prerenderd::config
