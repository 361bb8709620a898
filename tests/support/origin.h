#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "http/message.h"

namespace prerenderd::test {

// A site on a free loopback port, on threads of its own. `/hang` never answers, `/status/N` answers N,
// and any other path that was not set answers 404. Every call is thread-safe.
class Origin {
 public:
  struct Request {
    std::string method;
    std::string target;  // path and query, as sent
    http::Headers headers;
    std::string body;
    std::chrono::steady_clock::time_point at;
  };
  struct Reply {
    int status = 200;
    std::string body;
    std::string type = "text/html; charset=utf-8";
    http::Headers headers;
    std::chrono::milliseconds delay{};  // a slow origin; cut short when the origin is destroyed
    bool drop = false;                  // close the connection with no answer
  };
  using Handler = std::function<Reply(const Request&)>;

  Origin() : Origin("127.0.0.1", 0) {}
  // For a test whose stored URLs name one loopback address.
  Origin(std::string host, int port);
  ~Origin();

  // "http://127.0.0.1:PORT" followed by `path`.
  std::string url(const std::string& path = "") const;
  int port() const;

  // `path` is matched with its query first, then without it.
  void set(const std::string& path, Reply reply);
  void on(const std::string& path, Handler handler);
  // For every path that was not set. Handlers run outside any lock, and may block.
  void otherwise(Handler handler);
  // Serves /sitemap.xml with these paths.
  void list(const std::vector<std::string>& paths);

  // The requests so far whose target starts with `prefix`.
  std::vector<Request> requests(const std::string& prefix = "") const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prerenderd::test
