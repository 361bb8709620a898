// The only file that uses libpqxx, whose versions 6 and 7 differ.
#include "storage/postgres/connection.h"

#include <fcntl.h>
#include <libpq-fe.h>
#include <poll.h>
#include <pqxx/pqxx>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <cmath>
#include <map>

#if PQXX_VERSION_MAJOR < 7
#include <pqxx/tablewriter>
#endif

#include "scheduler/base/text.h"
#include "storage/postgres/disk.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#if PQXX_VERSION_MAJOR < 7
// libpqxx 6 leaks the answer of a statement whose connection is lost (its pull request 500).
extern "C" const char* __lsan_default_suppressions() {
  return "leak:PQmakeEmptyPGresult\n";
}
#endif

namespace prerenderd::storage {
namespace {

// Planning a batch statement with JIT costs more than running it.
std::string our_settings(const std::string& scope) {
  std::string statements;
  for (const char* setting : {"statement_timeout = '5min'", "lock_timeout = '30s'", "jit = off",
                              "idle_in_transaction_session_timeout = '1min'", "client_min_messages = error",
                              "client_connection_check_interval = '1s'"})
    statements.append("SET ").append(scope).append(" ").append(setting).append(";");
  return statements;
}

constexpr Duration kPlansLast = 5s;
constexpr std::string_view kReadOnly = "25006";

std::atomic<std::chrono::steady_clock::time_point> full_until;

// The user's settings after ours, which bound the waits on a dead peer, and pass a standby by.
std::string with_defaults(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), &PQconninfoFree);
  // libpq's own message would quote the text, password included.
  if (!options) throw Error("database.url is neither a libpq URL nor a connection string");
  std::string text =
      "connect_timeout=5 keepalives_idle=10 keepalives_interval=5 keepalives_count=3 tcp_user_timeout=25000 "
      "application_name=prerenderd target_session_attrs=primary";
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val == nullptr) continue;
    text.append(" ").append(option->keyword).append("='");
    for (const char c : std::string_view(option->val))
      text.append(c == '\'' || c == '\\' ? "\\" : "").push_back(c);
    text += '\'';
  }
  return text + " client_encoding=UTF8";
}

Rows rows_of(const pqxx::result& answer) {
  const auto result = std::make_shared<pqxx::result>(answer);
  // libpqxx 6 copies the statement's text for each field that is looked up by its place, but not to iterate.
  Rows::Table table{result,
                    {},
                    std::max<std::size_t>(1, result->columns()),
                    static_cast<std::size_t>(result->affected_rows())};
  table.cells.reserve(result->size() * table.columns);
  for (auto row = result->begin(), last = result->end(); row != last; ++row) {
    for (auto field = row->begin(), end = row->end(); field != end; ++field)
      table.cells.push_back(field->is_null() ? std::string_view()
                                             : std::string_view(field->c_str(), field->size()));
    if (result->columns() == 0) table.cells.emplace_back();
  }
  return Rows(std::move(table));
}

class Receiver : public pqxx::notification_receiver {
 public:
  Receiver(pqxx::connection& connection, const std::string& channel,
           std::function<void(const std::string&)> deliver)
      : notification_receiver(connection, channel), deliver_(std::move(deliver)) {}
  void operator()(const std::string& payload, int /*backend*/) override { deliver_(payload); }

 private:
  std::function<void(const std::string&)> deliver_;
};

// Without it libpqxx prints notices to standard error.
struct Silence : pqxx::errorhandler {
  using errorhandler::errorhandler;
  bool operator()(const char* /*message*/) noexcept override { return false; }
};

#if PQXX_VERSION_MAJOR >= 7
// libpqxx 7 takes fields, and escapes them itself.
std::vector<std::optional<std::string>> split_row(std::string_view row) {
  std::vector<std::optional<std::string>> fields{""};
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (row[i] == '\t') {
      fields.emplace_back("");
    } else if (row[i] == '\\' && row.at(++i) == 'N') {
      fields.back().reset();
    } else {
      fields.back()->push_back(row[i]);
    }
  }
  return fields;
}
#endif

struct Deadlock : Error {
  using Error::Error;
};

}  // namespace

bool disk_is_full() {
  return std::chrono::steady_clock::now() < full_until.load();
}

std::string Row::bytes(int column) const {
  std::size_t size = 0;
  const std::unique_ptr<unsigned char, decltype(&PQfreemem)> plain(
      PQunescapeBytea(reinterpret_cast<const unsigned char*>(view(column).data()), &size), &PQfreemem);
  if (!plain) throw std::bad_alloc();
  return {reinterpret_cast<const char*>(plain.get()), size};
}

double Row::real(int column) const {
  const auto text = view(column);
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

std::int64_t Row::integer(int column) const {
  const auto text = view(column);
  std::int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

Duration Row::duration(int column) const {
  return Duration(std::llround(std::clamp(real(column), -1e12, 1e12) * 1000));
}

std::optional<WallTime> Row::time(int column) const {
  return null(column) ? std::nullopt : std::optional(WallTime(duration(column)));
}

struct Connection::Session {
  explicit Session(const std::string& url) : connection(with_defaults(url)), silence(connection) {
#if PQXX_VERSION_MAJOR < 7
    // A silent reconnect could run a statement twice.
    connection.inhibit_reactivation(true);
#endif
    // A pooler makes the process id up. Behind one the session is not ours, so each transaction sets its own.
    pooled = backend() != connection.backendpid();
    if (!pooled) pqxx::nontransaction(connection).exec(our_settings("SESSION"));
  }

  int backend() { return pqxx::nontransaction(connection).exec("SELECT pg_backend_pid()")[0][0].as<int>(); }

  void begin() {
    transaction.emplace(connection);
    if (pooled) transaction->exec(our_settings("LOCAL"));
  }

  Rows execute(pqxx::transaction_base& work, std::string_view sql, std::span<const Param> params,
               bool keep_plan) {
    std::vector<const char*> values;
    for (const Param& param : params) values.push_back(param.text() ? param.text()->c_str() : nullptr);
    keep_plan = keep_plan && !pooled;
    if (!pooled && keeps_plans != keep_plan) {
      work.exec(keep_plan ? "SET plan_cache_mode = force_generic_plan" : "RESET plan_cache_mode");
      keeps_plans = keep_plan;
    }
    if (!keep_plan)
      return rows_of(work.exec_params(std::string(sql), pqxx::prepare::make_dynamic_params(values)));

    if (const auto now = std::chrono::steady_clock::now(); now >= plans_good_until) {
      work.exec("DISCARD PLANS");
      plans_good_until = now + kPlansLast;
    }
    auto known = prepared.find(sql);
    if (known == prepared.end()) {
      const std::string name = "s" + std::to_string(prepared.size());
      connection.prepare(name, std::string(sql));
      known = prepared.emplace(sql, name).first;
    }
    return rows_of(work.exec_prepared(known->second, pqxx::prepare::make_dynamic_params(values)));
  }

  void roll_back() {
    transaction.reset();
    keeps_plans.reset();
  }

  pqxx::connection connection;
  Silence silence;
  std::optional<pqxx::work> transaction;
  std::map<std::string, std::string, std::less<>> prepared;  // names by statement
  std::optional<bool> keeps_plans = false;                   // unknown after a rollback
  Instant plans_good_until{};
  bool pooled = false;
  bool read_only = false;  // a new connection may reach the writer
};

Connection::Connection(std::string url) : url_(std::move(url)) {}
Connection::~Connection() = default;

Connection::Session& Connection::session() {
  if (stop_.stop_requested()) throw Error("nobody waits for the answer any more");
  if (session_ && !session_->transaction) {
    // An idle connection has something to read only if the server said goodbye.
    pollfd socket{.fd = session_->connection.sock(), .events = POLLIN};
    if (session_->read_only || !session_->connection.is_open() || poll(&socket, 1, 0) != 0) session_.reset();
  }
  if (!session_) session_ = std::make_unique<Session>(url_);
  return *session_;
}

template <class Work>
auto Connection::guarded(Work work) {
  try {
    return work();
  } catch (const pqxx::deadlock_detected& error) {
    throw Deadlock(one_line(error.what()));
  } catch (const pqxx::disk_full& error) {
    full_until = std::chrono::steady_clock::now() + 1min;
    throw Error(one_line(error.what()));
  } catch (const pqxx::failure& error) {
    const auto* refused = dynamic_cast<const pqxx::sql_error*>(&error);
    if (session_ && refused != nullptr && refused->sqlstate() == kReadOnly) session_->read_only = true;
    // On a lost connection libpqxx 6 says only that it could not find out the encoding.
    if (session_ && !session_->connection.is_open())
      throw Error("the connection was lost: " + one_line(error.what()));
    throw Error(one_line(error.what()));
  }
}

void Connection::open() {
  guarded([&] { session(); });
}

Rows Connection::query_with(std::string_view sql, std::span<const Param> params) {
  open();
  if (session_->pooled && !session_->transaction) {
    std::optional<Rows> rows;
    transaction([&] { rows = query_with(sql, params); });
    return std::move(rows).value();
  }
  return guarded([&] {
    Session& open = *session_;
    if (open.transaction) return open.execute(*open.transaction, sql, params, keep_plans_);
    pqxx::nontransaction alone(open.connection);
    return open.execute(alone, sql, params, keep_plans_);
  });
}

void Connection::script(std::string_view sql) {
  transaction([&] { guarded([&] { session_->transaction->exec(std::string(sql)); }); });
}

void Connection::transaction(const std::function<void()>& body) {
  if (session_ && session_->transaction) return body();
  for (int attempt = 1;; ++attempt) {
    try {
      guarded([&] { session().begin(); });
      body();
      guarded([&] { session_->transaction->commit(); });
      session_->transaction.reset();
      return;
    } catch (const Deadlock&) {
      session_->roll_back();
      if (attempt == 3) throw;
    } catch (...) {
      if (session_) session_->roll_back();
      throw;
    }
  }
}

void Connection::copy(const std::string& table, const std::vector<std::string>& columns,
                      const std::function<bool(std::string&)>& next) {
  transaction([&] {
    guarded([&] {
#if PQXX_VERSION_MAJOR < 7
      pqxx::tablewriter stream(*session_->transaction, table, columns.begin(), columns.end());
#else
      auto stream = pqxx::stream_to::raw_table(*session_->transaction, table,
                                               session_->transaction->conn().quote_columns(columns));
#endif
      for (std::string row; next(row); row.clear()) {
#if PQXX_VERSION_MAJOR < 7
        stream.write_raw_line(row);
#else
        stream.write_row(split_row(row));
#endif
      }
      stream.complete();
    });
  });
}

void Connection::until(const std::stop_token& stop, const std::function<void()>& body) {
  open();
  // Hanging up never blocks, as a cancel request can. A copy of the descriptor cannot be closed under it.
  struct Watch {
    int socket;
    std::stop_token& stop;
    ~Watch() {
      close(socket);
      stop = {};
    }
  } const watch{fcntl(session_->connection.sock(), F_DUPFD_CLOEXEC, 0), stop_};
  const std::stop_callback hang_up(stop, [&watch] { shutdown(watch.socket, SHUT_RDWR); });
  stop_ = stop;
  body();
}

void Connection::listen(const std::string& channel, int stop, const std::function<void()>& ready,
                        const std::function<void(const std::string&)>& deliver) {
  guarded([&] {
    Session open(url_);
    // A transaction pooler would hand the listening session to its other clients. It shows itself by giving
    // us another session, or ours to a second connection.
    const int backend = open.backend();
    const bool shared = open.pooled && (open.backend() != backend || Session(url_).backend() == backend);
    std::optional<Receiver> receiver;
    if (!shared) receiver.emplace(open.connection, channel, deliver);
    ready();
    for (;;) {
      open.connection.get_notifs();
      if (!open.connection.is_open()) throw Error("the connection for notifications was closed");
      std::array<pollfd, 2> watched{{{stop, POLLIN, 0}, {open.connection.sock(), POLLIN, 0}}};
      poll(watched.data(), watched.size(), -1);
      if (watched[0].revents != 0) return;
    }
  });
}

}  // namespace prerenderd::storage
