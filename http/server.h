#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "http/loop.h"
#include "http/message.h"
#include "metrics/catalogue.h"

namespace prerenderd::http {

// Its views are valid until the handler has answered.
struct Request {
  using Field = std::pair<std::string_view, std::string_view>;

  // While it lives, `signal` is notified when the client leaves.
  class Watch {
   public:
    Watch(const Request& request, Signal& signal);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    const Request& request_;
    Signal& signal_;
  };

  // The first value of a header, or "".
  std::string_view header(std::string_view lower_case_name) const;
  bool client_left() const { return left_; }
  void leave();

  std::string_view method;
  std::string_view target;
  std::string_view body;
  std::span<const Field> fields;  // names in lower case

 private:
  bool left_ = false;
  mutable std::vector<Signal*> watchers_;
};

// The server adds Date, Content-Length and Connection, and drops the body where HTTP allows none.
struct Response {
  int status = 200;
  Headers headers;
  std::string body;

  // Bytes that many answers share, kept alive by `owner`.
  struct {
    std::shared_ptr<const void> owner;
    std::string_view head;  // whole header lines, sent as they are
    std::string_view body;  // follows Response::body
  } shared;
};

// A line of plain text that no cache may keep.
Response text_response(int status, std::string_view line);

inline constexpr std::size_t kPlainBody = 1UL << 20;

class Handler {
 public:
  virtual ~Handler() = default;

  // Asked once the head is read. Only a trusted caller may send more than kPlainBody.
  virtual bool trusts(const Request& /*request*/) { return false; }
  // For answers that need no waiting. Nothing leads to answer().
  virtual std::optional<Response> answer_now(const Request& /*request*/) { return std::nullopt; }
  virtual Task<Response> answer(const Request& request) = 0;
};

struct ServerOptions {
  std::string name;     // a value of the `listener` label
  std::string address;  // numeric
  std::uint16_t port = 0;
  std::size_t max_body = kPlainBody;
  int max_connections = 1024;
  // Also the time a client has to send a head, and the grace of a slow upload or download.
  std::chrono::milliseconds idle_timeout{60'000};
  // For the large requests and unsent answers of all connections together.
  std::size_t max_in_flight = 96UL << 20;
  // Of the process's limit on descriptors, the most that connections may take.
  double descriptor_share = 0.5;
};

class Listener;

// HTTP/1.0 and 1.1. What a handler throws is logged and answered with 500.
class Server {
 public:
  // Binds, or throws std::runtime_error.
  Server(Loop& loop, metrics::Catalogue& metrics, ServerOptions options, Handler& handler);
  ~Server();

  std::uint16_t port() const;
  // Accepts until Loop::stopping(), then finishes the requests in flight.
  Task<> run();
  // Drops every connection. Handlers see that their clients left.
  void abort();

 private:
  std::unique_ptr<Listener> listener_;
};

}  // namespace prerenderd::http
