#include "daemon/render/chromium/address_guard.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <array>
#include <set>

#include "http/address.h"
#include "scheduler/base/time.h"
#include "scheduler/render/blocking.h"

namespace prerenderd::chromium {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::string_view_literals;

constexpr std::size_t kMaxTunnels = 256;
// An address that drops packets, as broken IPv6 does, gives way to the name's next one.
constexpr Duration kNextAddressAfter = 2s;

// RFC 1928. Chromium offers no authentication, and always sends the host as text.
constexpr auto kNoAuthentication = "\5\0"sv;
constexpr auto kConnectByName = "\5\1\0\3"sv;
constexpr auto kConnected = "\5\0\0\1\0\0\0\0\0\0"sv;

auto into(error_code& error) {
  return asio::redirect_error(asio::use_awaitable, error);
}

struct Tunnel {
  explicit Tunnel(tcp::socket accepted) : browser(std::move(accepted)), server(browser.get_executor()) {}
  void close() {
    browser.close();
    server.close();
  }

  tcp::socket browser;
  tcp::socket server;
};

Task<std::string> read_exactly(tcp::socket& socket, std::size_t count) {
  std::string bytes(count, '\0');
  co_await asio::async_read(socket, asio::buffer(bytes), asio::use_awaitable);
  co_return bytes;
}

std::size_t number_at(const std::string& bytes, std::size_t index) {
  return static_cast<unsigned char>(bytes.at(index));
}

Task<> relay(std::shared_ptr<Tunnel> tunnel, bool outward, std::shared_ptr<const bool> is_open) {
  tcp::socket& from = outward ? tunnel->browser : tunnel->server;
  tcp::socket& to = outward ? tunnel->server : tunnel->browser;
  std::vector<char> chunk(outward ? 8UL << 10 : 64UL << 10);
  for (error_code error; !error;) {
    const auto count = co_await from.async_read_some(asio::buffer(chunk), into(error));
    if (!*is_open) tunnel->close();
    if (!error) co_await asio::async_write(to, asio::buffer(chunk, count), into(error));
  }
  // A server may stop reading before it has sent all of its answer.
  if (!outward || !to.is_open()) {
    tunnel->close();
  } else {
    ::shutdown(to.native_handle(), SHUT_WR);
  }
}

}  // namespace

class AddressGuard::Proxy {
 public:
  Proxy(Loop& loop, TaskGroup& tasks, Resolver& resolver, Allowed allowed, metrics::Counter& refused)
      : listener(loop.io(), {asio::ip::address_v4::loopback(), 0}, false),
        tasks_(tasks),
        resolver_(resolver),
        allowed_(std::move(allowed)),
        refused_(refused) {}

  static Task<> accept_all(std::shared_ptr<Proxy> self) {
    while (self->listener.is_open()) {
      error_code error;
      auto socket = co_await self->listener.async_accept(into(error));
      if (error || !self->listener.is_open()) break;
      if (!*self->is_open || self->tunnels_.size() >= kMaxTunnels) continue;
      const auto tunnel = std::make_shared<Tunnel>(std::move(socket));
      self->tunnels_.insert(tunnel);
      self->tasks_.spawn("browser connection", serve(self, tunnel));
    }
    self->listener.close();
  }

  void cut() {
    for (const auto& tunnel : tunnels_) tunnel->close();
  }

  tcp::acceptor listener;
  std::shared_ptr<bool> is_open = std::make_shared<bool>(false);
  std::string origin_error;
  std::string refused_endpoint;

 private:
  static Task<> serve(std::shared_ptr<Proxy> self, std::shared_ptr<Tunnel> tunnel) {
    try {
      if (co_await self->open(tunnel)) {
        self->tasks_.spawn("browser connection", relay(tunnel, true, self->is_open));
        co_await relay(tunnel, false, self->is_open);
      }
    } catch (const boost::system::system_error& failure) {
      spdlog::trace("a browser connection ended early: {}", failure.what());
    }
    tunnel->close();
    self->tunnels_.erase(tunnel);
  }

  Task<bool> open(std::shared_ptr<Tunnel> tunnel) {
    tcp::socket& browser = tunnel->browser;
    browser.set_option(tcp::no_delay(true));
    const auto greeting = co_await read_exactly(browser, 2);
    co_await read_exactly(browser, number_at(greeting, 1));
    co_await asio::async_write(browser, asio::buffer(kNoAuthentication), asio::use_awaitable);
    const auto command = co_await read_exactly(browser, kConnectByName.size() + 1);
    if (!command.starts_with(kConnectByName)) co_return false;
    const auto length = number_at(command, kConnectByName.size());
    const auto target = co_await read_exactly(browser, length + 2);
    const auto port =
        static_cast<std::uint16_t>(number_at(target, length) << 8 | number_at(target, length + 1));

    if (!co_await connect(tunnel, target.substr(0, length), port)) co_return false;
    tunnel->server.set_option(tcp::no_delay(true));
    co_await asio::async_write(browser, asio::buffer(kConnected), asio::use_awaitable);
    co_return true;
  }

  Task<bool> connect(std::shared_ptr<Tunnel> tunnel, std::string host, std::uint16_t port) {
    const bool configured = is_configured_endpoint(allowed_.origins, host, port);
    if (const auto& inside = allowed_.connect_to;
        !inside.host.empty() && is_configured_endpoint(allowed_.site_origins, host, port)) {
      host = inside.host;
      if (inside.port != 0) port = inside.port;
    }
    auto addresses = co_await resolver_.resolve(host);
    if (!configured && std::erase_if(addresses, http::is_private_address) > 0 && addresses.empty()) {
      refused_.Increment();
      refused_endpoint = fmt::format("{}:{}", host, port);
      spdlog::debug("a page may not reach {}:{}, which is private and not a configured origin", host, port);
    }
    error_code error = asio::error::host_not_found;
    for (const std::string& address : addresses) {
      if (!tunnel->browser.is_open()) co_return false;
      const auto attempt = std::make_shared<asio::steady_timer>(listener.get_executor(), kNextAddressAfter);
      if (&address != &addresses.back()) {
        attempt->async_wait([tunnel, running = std::weak_ptr(attempt)](error_code) {
          if (!running.expired()) tunnel->server.close();
        });
      }
      co_await tunnel->server.async_connect({asio::ip::make_address(address), port}, into(error));
      if (!error) co_return true;
      tunnel->server.close();
    }
    if (configured) origin_error = error.message();
    co_return false;
  }

  TaskGroup& tasks_;
  Resolver& resolver_;
  Allowed allowed_;
  metrics::Counter& refused_;
  std::set<std::shared_ptr<Tunnel>> tunnels_;
};

AddressGuard::AddressGuard(Loop& loop, TaskGroup& tasks, Resolver& resolver, Allowed allowed,
                           metrics::Counter& refused)
    : proxy_(std::make_shared<Proxy>(loop, tasks, resolver, std::move(allowed), refused)) {
  tasks.spawn("address guard", Proxy::accept_all(proxy_));
}

AddressGuard::~AddressGuard() {
  proxy_->listener.close();
  proxy_->cut();
}

void AddressGuard::open() {
  *proxy_->is_open = true;
  proxy_->origin_error.clear();
  proxy_->refused_endpoint.clear();
}

void AddressGuard::shut(bool cut) {
  *proxy_->is_open = false;
  if (cut) proxy_->cut();
}

std::string AddressGuard::proxy() const {
  return fmt::format("socks5://127.0.0.1:{}", proxy_->listener.local_endpoint().port());
}

const std::string& AddressGuard::origin_error() const {
  return proxy_->origin_error;
}

const std::string& AddressGuard::refused_endpoint() const {
  return proxy_->refused_endpoint;
}

}  // namespace prerenderd::chromium
