#include "support/origin.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <system_error>
#include <thread>

namespace prerenderd::test {
namespace {

bool receive(int socket, std::string& buffer) {
  std::array<char, 16384> chunk;
  ssize_t count = 0;
  while ((count = recv(socket, chunk.data(), chunk.size(), 0)) < 0 && errno == EINTR) {
  }
  if (count > 0) buffer.append(chunk.data(), count);
  return count > 0;
}

bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

std::optional<Origin::Request> read_request(int socket, std::string& buffer) {
  std::size_t end = 0;
  while ((end = buffer.find("\r\n\r\n")) == std::string::npos) {
    if (!receive(socket, buffer)) return std::nullopt;
  }
  Origin::Request request;
  std::istringstream head(buffer.substr(0, end + 2));
  buffer.erase(0, end + 4);
  std::string line;
  std::getline(head >> request.method >> request.target, line);
  for (std::string name; std::getline(head, name, ':') && std::getline(head, line);) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    line.erase(0, line.find_first_not_of(' '));
    request.headers.emplace_back(name, line.substr(0, line.size() - 1));
  }
  if (http::header(request.headers, "expect") == "100-continue") {
    send_all(socket, "HTTP/1.1 100 Continue\r\n\r\n");
  }
  const std::string declared(http::header(request.headers, "content-length"));
  const std::size_t length = std::strtoul(declared.c_str(), nullptr, 10);
  while (buffer.size() < length) {
    if (!receive(socket, buffer)) return std::nullopt;
  }
  request.body = buffer.substr(0, length);
  buffer.erase(0, length);
  request.at = std::chrono::steady_clock::now();
  return request;
}

std::string serialize(const Origin::Request& request, const Origin::Reply& reply) {
  const bool bodiless = reply.status == 204 || reply.status == 304;
  auto text = fmt::format("HTTP/1.1 {} Status\r\n", reply.status);
  if (!reply.type.empty() && http::header(reply.headers, "content-type").empty()) {
    text += fmt::format("content-type: {}\r\n", reply.type);
  }
  if (!bodiless && http::header(reply.headers, "content-length").empty()) {
    text += fmt::format("content-length: {}\r\n", reply.body.size());
  }
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n";
  if (!bodiless && request.method != "HEAD") text += reply.body;
  return text;
}

}  // namespace

struct Origin::State {
  struct Connection {
    int socket = -1;
    std::thread thread;
    std::atomic<bool> ended = false;
  };

  int listener = -1;
  std::string host;
  int port = 0;
  std::atomic<bool> stopping = false;
  std::thread acceptor;
  std::list<Connection> connections;  // the acceptor's alone

  std::mutex mutex;
  std::map<std::string, Handler> handlers;
  Handler fallback;
  std::vector<Request> log;

  Reply answer(const Request& request) {
    const auto path = request.target.substr(0, request.target.find('?'));
    Handler handler;
    {
      const std::scoped_lock lock(mutex);
      log.push_back(request);
      auto found = handlers.find(request.target);
      if (found == handlers.end()) found = handlers.find(path);
      if (found != handlers.end()) {
        handler = found->second;
      } else if (path == "/hang") {
        return {.delay = std::chrono::hours(24), .drop = true};
      } else if (path.starts_with("/status/")) {
        return {.status = static_cast<int>(std::strtol(path.substr(8).c_str(), nullptr, 10))};
      } else {
        handler = fallback;
      }
    }
    return handler ? handler(request) : Reply{.status = 404, .body = "Not found"};
  }

  void converse(Connection& connection) {
    std::string buffer;
    while (const auto request = read_request(connection.socket, buffer)) {
      const Reply reply = answer(*request);
      if (reply.delay.count() > 0) {
        pollfd hung_up{.fd = connection.socket, .events = POLLRDHUP};
        if (poll(&hung_up, 1, static_cast<int>(reply.delay.count())) > 0) break;
      }
      if (reply.drop || !send_all(connection.socket, serialize(*request, reply))) break;
      if (http::header(request->headers, "connection") == "close") break;
      if (http::header(reply.headers, "connection") == "close") break;
    }
    shutdown(connection.socket, SHUT_RDWR);
    connection.ended = true;
  }

  void forget(bool all) {
    connections.remove_if([all](Connection& connection) {
      if (!all && !connection.ended) return false;
      connection.thread.join();
      close(connection.socket);
      return true;
    });
  }

  void accept_all() {
    while (!stopping) {
      const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
      forget(false);
      if (socket < 0) continue;
      const int on = 1;
      setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      Connection& connection = connections.emplace_back();
      connection.socket = socket;
      connection.thread = std::thread([this, &connection] { converse(connection); });
    }
    for (const auto& connection : connections) shutdown(connection.socket, SHUT_RDWR);
    forget(true);
  }
};

Origin::Origin(std::string host, int port) : state_(std::make_unique<State>()) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(host.c_str())}};
  state_->host = std::move(host);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int reuse = port != 0 ? 1 : 0;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  if (bind(listener, generic, size) != 0 || listen(listener, SOMAXCONN) != 0 ||
      getsockname(listener, generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "listen on loopback");
  }
  state_->listener = listener;
  state_->port = ntohs(address.sin_port);
  state_->acceptor = std::thread([this] { state_->accept_all(); });
}

Origin::~Origin() {
  state_->stopping = true;
  shutdown(state_->listener, SHUT_RDWR);
  state_->acceptor.join();
  close(state_->listener);
}

std::string Origin::url(const std::string& path) const {
  return fmt::format("http://{}:{}{}", state_->host, state_->port, path);
}

int Origin::port() const {
  return state_->port;
}

void Origin::set(const std::string& path, Reply reply) {
  on(path, [reply = std::move(reply)](const Request&) { return reply; });
}

void Origin::on(const std::string& path, Handler handler) {
  const std::scoped_lock lock(state_->mutex);
  state_->handlers[path] = std::move(handler);
}

void Origin::otherwise(Handler handler) {
  const std::scoped_lock lock(state_->mutex);
  state_->fallback = std::move(handler);
}

void Origin::list(const std::vector<std::string>& paths) {
  std::string xml = R"(<?xml version="1.0"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">)";
  for (const auto& path : paths) {
    xml += "\n<url><loc>";
    for (const char letter : url(path)) xml += letter == '&' ? "&amp;" : std::string(1, letter);
    xml += "</loc></url>";
  }
  set("/sitemap.xml", {.body = xml + "\n</urlset>\n", .type = "application/xml"});
}

std::vector<Origin::Request> Origin::requests(const std::string& prefix) const {
  const std::scoped_lock lock(state_->mutex);
  std::vector<Request> matching;
  for (const auto& request : state_->log) {
    if (request.target.starts_with(prefix)) matching.push_back(request);
  }
  return matching;
}

}  // namespace prerenderd::test
