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
#include <utility>
#include <vector>

#include "storage/postgres/param.h"

namespace prerenderd::storage {

// The database is unreachable, or refused a statement. The text holds no password.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Columns are read by position. Null reads as "", 0 or false.
class Row {
 public:
  Row(const std::string_view* cells, std::size_t columns) : cells_(cells), columns_(columns) {}

  bool null(int column) const { return cells_[column].data() == nullptr; }
  std::string_view view(int column) const { return null(column) ? std::string_view("") : cells_[column]; }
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
  void operator++() { cells_ += columns_; }
  bool operator==(const Row&) const = default;

 private:
  const std::string_view* cells_;
  std::size_t columns_;
};

class Rows {
 public:
  struct Table {
    std::shared_ptr<const void> owner;    // of the bytes
    std::vector<std::string_view> cells;  // row after row; one that is null points nowhere
    std::size_t columns = 1;
    std::size_t affected = 0;
  };
  explicit Rows(Table table) : table_(std::move(table)) {}

  std::size_t size() const { return table_.cells.size() / table_.columns; }
  bool empty() const { return size() == 0; }
  std::size_t affected() const { return table_.affected; }
  Row operator[](std::size_t index) const {
    return {table_.cells.data() + index * table_.columns, table_.columns};
  }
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
  Table table_;
};

// One blocking connection, opened on first use and again after it breaks. Every call may throw Error.
// Behind a pooler it keeps no session state.
class Connection {
 public:
  explicit Connection(std::string url);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Planning a statement that touches a few rows costs several times what running it does. While this lives,
  // statements are planned once for any parameters, and again every few seconds as the tables grow.
  class KeepPlans {
   public:
    explicit KeepPlans(Connection& connection, bool keep = true)
        : connection_(connection), before_(std::exchange(connection.keep_plans_, keep)) {}
    KeepPlans(const KeepPlans&) = delete;
    ~KeepPlans() { connection_.keep_plans_ = before_; }

   private:
    Connection& connection_;
    bool before_;
  };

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
  bool keep_plans_ = false;
};

}  // namespace prerenderd::storage
