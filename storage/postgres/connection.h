#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "storage/postgres/param.h"

namespace pqxx {
class result;
}

namespace prerenderd::storage {

// The database is unreachable, or refused a statement. The text holds no password.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Columns are read by position. Null reads as "", 0 or false.
class Row {
 public:
  Row(const pqxx::result* result, std::size_t index) : result_(result), index_(index) {}

  bool null(int column) const;
  std::string_view view(int column) const;
  std::string text(int column) const { return std::string(view(column)); }
  std::string bytes(int column) const;
  bool boolean(int column) const { return view(column) == "t"; }
  double real(int column) const;
  std::int64_t integer(int column) const;
  // An id, an enumeration or a narrower integer.
  template <class T>
  T as(int column) const {
    return static_cast<T>(integer(column));
  }
  // Of a column of seconds, such as date_part('epoch', ...).
  Duration duration(int column) const;
  std::optional<WallTime> time(int column) const;

  // Iteration over Rows.
  const Row& operator*() const { return *this; }
  void operator++() { ++index_; }
  bool operator==(const Row&) const = default;

 private:
  const pqxx::result* result_;
  std::size_t index_;
};

class Rows {
 public:
  explicit Rows(std::shared_ptr<const pqxx::result> result) : result_(std::move(result)) {}

  std::size_t size() const;
  bool empty() const { return size() == 0; }
  std::size_t affected() const;
  Row operator[](std::size_t index) const { return {result_.get(), index}; }
  Row begin() const { return (*this)[0]; }
  Row end() const { return (*this)[size()]; }

  template <class Id>
  std::vector<Id> ids() const {
    std::vector<Id> found;
    found.reserve(size());
    for (const Row& row : *this) found.push_back(row.as<Id>(0));
    return found;
  }

 private:
  std::shared_ptr<const pqxx::result> result_;
};

// One blocking connection, opened on first use and again after it breaks. Every call may throw Error.
// It prepares nothing and keeps no session state, so it works behind a transaction pooler.
class Connection {
 public:
  explicit Connection(std::string url);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  void open();
  Rows query(std::string_view sql, std::initializer_list<Param> params = {}) {
    return query_with(sql, {params.begin(), params.size()});
  }
  Rows query_with(std::string_view sql, std::span<const Param> params);
  // Several statements, with no parameters.
  void script(std::string_view sql);
  // Commits unless `body` throws. After a deadlock it runs `body` again. Nested calls join the outer one.
  void transaction(const std::function<void()>& body);
  // COPY into `columns` of `table`. `next` fills in a row and returns true, or returns false at the end.
  void copy(const std::string& table, const std::vector<std::string>& columns,
            const std::function<bool(std::string& tab_separated_row)>& next);

  // Runs `body`. A stop, from any thread, ends its statement on the server too, and makes it throw.
  void until(const std::stop_token& stop, const std::function<void()>& body);

  // Calls `deliver` with each payload on `channel` until the descriptor `stop` is readable.
  // `ready` runs once the server is listening. Behind a transaction pooler nothing is ever delivered.
  void listen(const std::string& channel, int stop, const std::function<void()>& ready,
              const std::function<void(const std::string&)>& deliver);

 private:
  struct Session;
  Session& session();
  template <class Work>
  auto guarded(Work work);

  std::string url_;
  std::unique_ptr<Session> session_;
  std::stop_token stop_;
};

}  // namespace prerenderd::storage
