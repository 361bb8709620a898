#pragma once

#include <fmt/ranges.h>

#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// How a C++ type is a column: its SQL type, how to select and read it, and how to send it.
template <class T>
struct Codec {
  static constexpr std::string_view kType = std::is_same_v<T, bool>          ? "boolean"
                                            : std::is_same_v<T, double>      ? "float8"
                                            : std::is_same_v<T, std::string> ? "text"
                                            : std::is_same_v<T, WallTime>    ? "timestamptz"
                                                                             : "bigint";

  // Times are cut to the milliseconds that they have in memory, so that they compare alike on both sides.
  static std::string select(std::string_view name) {
    return std::is_same_v<T, WallTime>
               ? fmt::format("floor(date_part('epoch', {}) * 1000 + 0.0005)::bigint", name)
               : std::string(name);
  }

  static T read(const Row& row, int column) {
    if constexpr (std::is_same_v<T, bool>) {
      return row.boolean(column);
    } else if constexpr (std::is_same_v<T, double>) {
      return row.real(column);
    } else if constexpr (std::is_same_v<T, std::string>) {
      return row.text(column);
    } else if constexpr (std::is_same_v<T, WallTime>) {
      return WallTime(Duration(row.integer(column)));
    } else {
      return row.as<T>(column);
    }
  }
};

template <class T>
struct Codec<std::optional<T>> : Codec<T> {
  static std::optional<T> read(const Row& row, int column) {
    return row.null(column) ? std::nullopt : std::optional(Codec<T>::read(row, column));
  }
};

// The columns that hold a struct, named once for every statement that loads or saves it.
template <class Struct>
class Columns {
 public:
  struct Column {
    std::string name;
    std::string select;
    std::string_view type;
    std::function<Param(const Struct&)> get;
    std::function<void(Struct&, const Row&, int)> set;

    template <class T>
    Column(std::string_view column, T Struct::* member)
        : Column(column, std::mem_fn(member),
                 [member](Struct& whole, T value) { whole.*member = std::move(value); }) {}

    template <class Get, class Set, class T = std::decay_t<std::invoke_result_t<Get, const Struct&>>>
    Column(std::string_view column, Get from, Set to)
        : name(column),
          select(Codec<T>::select(column)),
          type(Codec<T>::kType),
          get([from](const Struct& whole) { return Param(from(whole)); }),
          set([to](Struct& whole, const Row& row, int at) { to(whole, Codec<T>::read(row, at)); }) {}
  };

  Columns(std::initializer_list<Column> columns) : columns_(columns) {}

  int size() const { return static_cast<int>(columns_.size()); }
  std::string select() const {
    return list([](const Column& column) { return column.select; });
  }
  std::string names() const {
    return list([](const Column& column) { return column.name; });
  }

  // Such as "a = n.a, b = n.b".
  std::string assign_from(std::string_view alias) const {
    return list([&](const Column& column) { return fmt::format("{0} = {1}.{0}", column.name, alias); });
  }

  void read(Struct& whole, const Row& row, int first) const {
    for (const Column& column : columns_) column.set(whole, row, first++);
  }

  // Adds one array for each column to `params`, and gives their placeholders, for unnest().
  template <class Range, class Pick = std::identity>
  std::string bind(std::vector<Param>& params, const Range& items, Pick pick = {}) const {
    return list([&](const Column& column) {
      params.push_back(
          Param::array(items, [&](const auto& item) { return column.get(std::invoke(pick, item)); }));
      return fmt::format("${}::{}[]", params.size(), column.type);
    });
  }

 private:
  template <class Spell>
  std::string list(Spell spell) const {
    std::string text;
    for (const Column& column : columns_) text.append(text.empty() ? "" : ", ").append(spell(column));
    return text;
  }

  std::vector<Column> columns_;
};

inline WallTime database_now(Connection& connection) {
  return Codec<WallTime>::read(connection.query("SELECT " + Codec<WallTime>::select("clock_timestamp()"))[0],
                               0);
}

}  // namespace prerenderd::storage
