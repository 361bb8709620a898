#include "support/wire.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "scheduler/base/ascii.h"
#include "scheduler/base/headers.h"

namespace prerenderd::test {
namespace {

sockaddr_in loopback(int port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

int connect_to(int port) {
  const int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address = loopback(port);
  if (::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return socket;
  ::close(socket);
  return -1;
}

}  // namespace

Wire::Wire(int port) : socket_(connect_to(port)) {
  if (socket_ < 0) throw std::runtime_error(fmt::format("nothing listens on port {}", port));
  const timeval patience{30, 0};
  ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  ::setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

Wire::~Wire() {
  ::close(socket_);
}

Wire& Wire::send(std::string_view bytes) {
  ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return *this;
}

Wire& Wire::get(std::string_view target, std::string_view headers) {
  const bool has_host = headers.find("Host:") != std::string_view::npos;
  return send(fmt::format("GET {} HTTP/1.1\r\n{}{}\r\n", target, has_host ? "" : "Host: test\r\n", headers));
}

bool Wire::receive() {
  std::array<char, 65536> chunk;
  const ssize_t size = ::recv(socket_, chunk.data(), chunk.size(), 0);
  if (size < 0 && errno == EAGAIN) throw std::runtime_error("the peer neither answered nor closed");
  if (size > 0) input_.append(chunk.data(), size);
  return size > 0;
}

Wire::Answer Wire::answer(bool head_only) {
  std::size_t end = 0;
  while ((end = input_.find("\r\n\r\n")) == std::string::npos) {
    if (!receive()) return {};
  }
  Answer answer{std::stoi(input_.substr(input_.find(' ')))};
  for (std::size_t at = input_.find("\r\n"); at < end; at = input_.find("\r\n", at + 2)) {
    const std::string line = input_.substr(at + 2, input_.find("\r\n", at + 2) - at - 2);
    const std::size_t colon = line.find(':');
    answer.headers.emplace_back(lower_case(line.substr(0, colon)), ascii::trim(line.substr(colon + 1)));
  }
  input_.erase(0, end + 4);
  const std::size_t length = head_only ? 0 : std::stoul("0" + answer["content-length"]);
  while (input_.size() < length) {
    if (!receive()) return {};
  }
  answer.body = input_.substr(0, length);
  input_.erase(0, length);
  return answer;
}

bool Wire::ends() {
  return input_.empty() && !receive();
}

int free_port() {
  const int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address = loopback(0);
  socklen_t size = sizeof address;
  // The socket stays bound, so that no other bind to port 0 gets the port. A server may still listen on it.
  const int on = 1;
  ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const bool bound = ::bind(socket, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
                     ::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0;
  if (!bound) throw std::runtime_error("no free port");
  return ntohs(address.sin_port);
}

bool accepts_connections(int port) {
  const int socket = connect_to(port);
  if (socket >= 0) ::close(socket);
  return socket >= 0;
}

}  // namespace prerenderd::test
