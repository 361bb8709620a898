#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "config/table.h"

// The kinds of setting that table.cpp is written in.
namespace prerenderd::config {

template <class T>
using Field = std::function<T&(Settings&)>;

template <class T>
Kind kind(const Field<T>& field, std::string_view accepts, std::function<T(const Value&)> read) {
  return {.accepts = std::string(accepts),
          .assign = [field, read = std::move(read)](Settings& to,
                                                    const Value& value) { field(to) = read(value); },
          .copy = [field](Settings& to,
                          Settings& from) { return std::exchange(field(to), field(from)) != field(from); },
          .secret = std::is_same_v<T, Secret>};
}

// `measure` reads a value as something ordered, which the bounds' texts also are.
template <class T, class Measure, class Convert>
Kind bounded(const Field<T>& field, const std::string& least, const std::string& most, Measure measure,
             Convert convert) {
  const std::string range = fmt::format("{} to {}", least, most);
  return kind<T>(field, range, [=](const Value& value) {
    const auto measured = std::invoke(measure, value);
    if (measured < std::invoke(measure, Value{.text = least}) ||
        std::invoke(measure, Value{.text = most}) < measured) {
      throw Unfit("must be from " + range);
    }
    return convert(measured);
  });
}

inline Kind integer(const Field<int>& field, int least, int most) {
  return bounded(field, std::to_string(least), std::to_string(most), &Value::as_integer,
                 [](std::int64_t value) { return static_cast<int>(value); });
}

inline Kind number(const Field<double>& field, const std::string& least, const std::string& most) {
  return bounded(field, least, most, &Value::as_number, std::identity{});
}

inline Kind rate(const Field<double>& field) {
  return kind<double>(field, "above 0", [](const Value& value) {
    if (value.as_number() <= 0) throw Unfit("must be above 0");
    return value.as_number();
  });
}

inline Kind duration(const Field<Duration>& field, const std::string& least, const std::string& most) {
  return bounded(field, least, most, &Value::as_duration, std::identity{});
}

inline Kind bytes(const Field<Bytes>& field, const std::string& least, const std::string& most) {
  return bounded(
      field, least, most, [](const Value& value) { return value.as_bytes().count; },
      [](std::size_t count) { return Bytes{count}; });
}

inline Kind flag(const Field<bool>& field) {
  return kind<bool>(field, "true, false", &Value::as_boolean);
}

inline Kind text(const Field<std::string>& field, std::string_view accepts) {
  return kind<std::string>(field, accepts, &Value::as_string);
}

inline Secret read_secret(const Value& value) {
  std::string plain = value.as_string();
  // A file or a Kubernetes Secret usually ends in a line break.
  plain.erase(plain.find_last_not_of("\r\n") + 1);
  if (std::ranges::any_of(plain, [](unsigned char c) { return c < ' '; })) throw Unfit("must be one line");
  return Secret(std::move(plain));
}

inline Kind secret(const Field<Secret>& field) {
  return kind<Secret>(field, "secret", read_secret);
}

// `names` are in the order of the enumeration.
template <class Enum>
Kind choice(const Field<Enum>& field, const std::vector<std::string_view>& names) {
  return kind<Enum>(field, fmt::format("{}", fmt::join(names, ", ")),
                    [names](const Value& value) { return static_cast<Enum>(value.as_choice(names)); });
}

template <class T>
Kind list(const Field<std::vector<T>>& field, const std::string& of, std::function<T(const Value&)> read) {
  return kind<std::vector<T>>(field, "list of " + of, [read = std::move(read)](const Value& value) {
    std::vector<T> items;
    for (const Value& child : value.as_list()) {
      try {
        if (T item = read(child); std::ranges::find(items, item) == items.end()) items.push_back(item);
      } catch (const Unfit& unfit) {
        throw Unfit(fmt::format("each item {}", unfit.what()));
      }
    }
    return items;
  });
}

template <class T>
Kind choices(const Field<std::vector<T>>& field, const std::vector<std::string_view>& names) {
  return list<T>(field, fmt::format("{}", fmt::join(names, ", ")), [names](const Value& value) {
    if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(value.as_choice(names));
    } else {
      return T(names.at(value.as_choice(names)));
    }
  });
}

}  // namespace prerenderd::config
