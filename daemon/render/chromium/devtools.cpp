#include "daemon/render/chromium/devtools.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <spdlog/spdlog.h>

#include <map>
#include <unordered_map>
#include <vector>

#include "scheduler/render/capture.h"

namespace prerenderd::chromium {
namespace {

namespace asio = boost::asio;

// A snapshot of the largest size, with every character escaped.
constexpr std::size_t kMaxMessageBytes = 7 * kMaxSnapshotBytes;
constexpr std::size_t kMaxUnsentBytes = 256UL << 20;
constexpr std::size_t kParseOnLoopBytes = 128UL << 10;

Json parse(std::string& text) {
  auto message = Json::parse(text, nullptr, false);
  if (!message.is_discarded()) return message;
  // A page's strings may hold half a surrogate pair, which Chromium passes on and the parser refuses.
  for (auto at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    if (text.compare(at, 3, "\\ud") == 0 && text[at + 3] >= '8') text.replace(at + 2, 4, "fffd");
  }
  return Json::parse(text, nullptr, false);
}

}  // namespace

class DevTools::Connection {
 public:
  Connection(Loop& loop, int descriptor, WorkerPool& pool)
      : socket_(loop.io(), asio::local::stream_protocol(), descriptor), pool_(pool), writer_(loop) {}

  Task<> run() {
    writer_.spawn("browser writer", write_all());
    co_await read_all();
    close();
    co_await writer_.join();
  }

  void close() {
    if (std::exchange(closed, true)) return;
    socket_.close();
    more_to_send_.notify();
    while (!owed.empty()) owed.extract(owed.begin()).mapped().on_reply({.error = "the browser is gone"});
    Json none = Json::object();
    while (!listeners.empty()) listeners.extract(listeners.begin()).mapped()("closed", none);
  }

  void send(const std::string& session, std::string_view method, std::string_view params, OnReply on_reply) {
    if (unsent_.size() > kMaxUnsentBytes) close();
    if (closed) {
      if (on_reply) on_reply({.error = "the browser is gone"});
      return;
    }
    // Chromium takes only 32-bit ids.
    last_id_ = last_id_ % 2'000'000'000 + 1;
    unsent_ += fmt::format(R"({{"id":{},"method":"{}",)", last_id_, method);
    if (!session.empty()) unsent_ += fmt::format(R"("sessionId":"{}",)", session);
    unsent_.append(R"("params":)").append(params).append("}").push_back('\0');
    if (on_reply) owed.emplace(last_id_, Owed{session, std::move(on_reply)});
    more_to_send_.notify();
  }

  struct Owed {
    std::string session;
    OnReply on_reply;
  };
  std::map<int, Owed> owed;
  std::unordered_map<std::string, OnEvent> listeners;
  bool closed = false;
  Clock::time_point last_heard = Clock::now();

 private:
  Task<> write_all() {
    boost::system::error_code error;
    while (!closed && !error) {
      if (unsent_.empty()) {
        co_await more_to_send_.wait(more_to_send_.generation(), Clock::time_point::max());
        continue;
      }
      const std::string sending = std::exchange(unsent_, {});
      co_await asio::async_write(socket_, asio::buffer(sending),
                                 asio::redirect_error(asio::use_awaitable, error));
    }
    close();
  }

  Task<> read_all() {
    std::vector<char> chunk(64UL << 10);
    std::string text;
    boost::system::error_code error;
    while (!error) {
      const auto count = co_await socket_.async_read_some(asio::buffer(chunk),
                                                          asio::redirect_error(asio::use_awaitable, error));
      last_heard = Clock::now();
      for (std::string_view rest(chunk.data(), count); !rest.empty();) {
        const auto end = rest.find('\0');
        if (text.size() < kMaxMessageBytes) text += rest.substr(0, end);
        if (end == std::string_view::npos) break;
        rest.remove_prefix(end + 1);
        co_await receive(std::exchange(text, {}));
      }
    }
  }

  Task<> receive(std::string text) {
    try {
      Json message;
      if (text.size() >= kMaxMessageBytes) {
        // A reply starts with its id, which is all that its caller can still use.
        message = Json::parse(text.substr(0, text.find(',')) + R"(,"error":{"message":"too large"}})");
      } else if (text.size() > kParseOnLoopBytes) {
        message = co_await pool_.run([&text] { return parse(text); });
      } else {
        message = parse(text);
      }
      deliver(message);
    } catch (const std::exception& failure) {
      spdlog::warn("dropped a message from the browser: {}", failure.what());
    }
  }

  void deliver(Json& message) {
    if (message.contains("id")) {
      const auto waiting = owed.extract(message["id"].get<int>());
      if (!waiting) return;
      auto error = message.contains("error") ? message["error"].value("message", "error") : "";
      waiting.mapped().on_reply({.result = std::move(message["result"]), .error = std::move(error)});
    } else if (const auto found = listeners.find(message.value("sessionId", "")); found != listeners.end()) {
      // A copy, since a listener may remove itself.
      const OnEvent on_event = found->second;
      on_event(message["method"].get_ref<const std::string&>(), message["params"]);
    }
  }

  asio::local::stream_protocol::socket socket_;
  WorkerPool& pool_;
  TaskGroup writer_;
  std::string unsent_;
  Signal more_to_send_;
  int last_id_ = 0;
};

DevTools::DevTools(Loop& loop, int socket, WorkerPool& pool)
    : connection_(std::make_unique<Connection>(loop, socket, pool)) {}
DevTools::~DevTools() = default;

Task<> DevTools::run() {
  return connection_->run();
}

void DevTools::close() {
  connection_->close();
}

bool DevTools::closed() const {
  return connection_->closed;
}

Clock::time_point DevTools::last_heard() const {
  return connection_->last_heard;
}

void DevTools::send(const std::string& session, std::string_view method, const Json& params,
                    OnReply on_reply) {
  connection_->send(session, method, to_text(params), std::move(on_reply));
}

void DevTools::send_text(const std::string& session, std::string_view method, std::string_view params,
                         OnReply on_reply) {
  connection_->send(session, method, params, std::move(on_reply));
}

void DevTools::listen(const std::string& session, OnEvent on_event) {
  connection_->listeners.insert_or_assign(session, std::move(on_event));
}

void DevTools::forget(const std::string& session) {
  connection_->listeners.erase(session);
  std::erase_if(connection_->owed, [&](const auto& entry) { return entry.second.session == session; });
}

std::string to_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size()));
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size() / 4 * 3 + 3, '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  bytes.resize(std::max(0, size - padding));
  return bytes;
}

}  // namespace prerenderd::chromium
