#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "http/loop.h"
#include "http/worker_pool.h"

namespace prerenderd::chromium {

using Json = nlohmann::json;

struct Reply {
  Json result;
  std::string error;  // empty on success
};

// The DevTools protocol over a socket: JSON messages that each end with a zero byte.
// The session "" is the browser itself.
class DevTools {
 public:
  using OnReply = std::function<void(Reply)>;
  using OnEvent = std::function<void(const std::string& method, Json& params)>;

  // Owns `socket`.
  DevTools(Loop& loop, int socket, WorkerPool& pool);
  ~DevTools();

  // Delivers replies and events until the other side is gone or close() is called.
  Task<> run();
  // Every reply still owed becomes an error, and every listener gets the event "closed".
  void close();
  bool closed() const;
  Clock::time_point last_heard() const;

  void send(const std::string& session, std::string_view method, const Json& params = Json::object(),
            OnReply on_reply = {});
  // For parameters that are JSON text already.
  void send_text(const std::string& session, std::string_view method, std::string_view params,
                 OnReply on_reply = {});

  void listen(const std::string& session, OnEvent on_event);
  // No callback of this session runs afterwards.
  void forget(const std::string& session);

 private:
  class Connection;
  std::unique_ptr<Connection> connection_;
};

// JSON text of a value whose strings need not be UTF-8.
std::string to_text(const Json& value);
std::string to_base64(std::string_view bytes);
std::string from_base64(std::string_view text);

}  // namespace prerenderd::chromium
