#include "http/server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "http/connection.h"
#include "http/worker_pool.h"

namespace prerenderd::http {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using asio::ip::tcp;

Request::Watch::Watch(const Request& request, Signal& signal) : request_(request), signal_(signal) {
  request.watchers_.push_back(&signal);
}

Request::Watch::~Watch() {
  request_.watchers_.erase(std::ranges::find(request_.watchers_, &signal_));
}

std::string_view Request::header(std::string_view lower_case_name) const {
  for (const auto& [name, value] : fields) {
    if (name == lower_case_name) return value;
  }
  return {};
}

void Request::leave() {
  left_ = true;
  for (Signal* watcher : watchers_) watcher->notify();
}

Response text_response(int status, std::string_view line) {
  return {status,
          {{"content-type", "text/plain; charset=utf-8"},
           {"cache-control", "no-store"},
           {"x-content-type-options", "nosniff"}},
          std::string(line) + '\n'};
}

class Listener {
 public:
  Listener(Loop& loop, metrics::Catalogue& metrics, ServerOptions options, Handler& handler)
      : acceptor_(loop.io()), tidier_(loop, 1, 1), tasks_(loop) {
    fit_to_descriptors(options);
    metrics::Gauge& open = metrics.http_connections(options.name);
    all_ = std::make_unique<Connections>(Connections{loop, metrics, std::move(options), handler, open});
    try {
      bind();
    } catch (const boost::system::system_error& error) {
      throw std::runtime_error(fmt::format("cannot listen on {}:{}: {}. Change {}.listen.",
                                           this->options().address, this->options().port,
                                           error.code().message(), this->options().name));
    }
  }

  std::uint16_t port() const { return port_; }

  Task<> run() {
    tasks_.spawn("accept", accept());
    tasks_.spawn("connection timeouts", enforce_deadlines());
    co_await all_->loop.sleep_until(Clock::time_point::max());
    acceptor_.close();
    for_each([](Connection& connection) {
      if (!connection.begun()) connection.expire();
    });
    opened_.notify();
    while (!co_await tasks_.drain_to(0, Clock::now() + 100ms)) expire_overdue();
  }

  void abort() {
    for_each([](Connection& connection) { connection.drop(); });
  }

 private:
  static constexpr int kAcceptBatch = 32;
  static constexpr std::size_t kBurstBytes = 32UL << 20;

  // The rest are kept for the other listener, the database, the origins and the browser.
  void fit_to_descriptors(ServerOptions& options) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const auto share = static_cast<std::size_t>(
        static_cast<double>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX)) * options.descriptor_share);
    turned_away_ = std::min(turned_away_, share / 8);
    if (std::cmp_less_equal(options.max_connections, share - turned_away_)) return;
    options.max_connections = static_cast<int>(share - turned_away_);
    spdlog::info("the {} listener takes {} connections, since this process may open only {} files",
                 options.name, options.max_connections, limit.rlim_cur);
  }

  const ServerOptions& options() const { return all_->options; }

  void bind() {
    const tcp::endpoint endpoint(asio::ip::make_address(options().address), options().port);
    const int descriptor =
        ::socket(endpoint.protocol().family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0) throw boost::system::system_error(errno, boost::system::system_category());
    acceptor_.assign(endpoint.protocol(), descriptor);
    acceptor_.set_option(tcp::acceptor::reuse_address(true));
    acceptor_.set_option(tcp::no_delay(true));  // accepted sockets inherit it
    acceptor_.bind(endpoint);
    acceptor_.listen();
    port_ = acceptor_.local_endpoint().port();
  }

  Task<> accept() {
    for (int accepted = 0; !all_->loop.stopping();) {
      const int descriptor =
          ::accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      if (descriptor >= 0) {
        admit(descriptor);
        if (++accepted % kAcceptBatch == 0) co_await asio::post(all_->loop.io(), asio::use_awaitable);
      } else if (errno == EAGAIN) {
        boost::system::error_code closed;
        co_await acceptor_.async_wait(tcp::acceptor::wait_read,
                                      asio::redirect_error(asio::use_awaitable, closed));
      } else if (errno != ECONNABORTED && errno != EINTR) {
        spdlog::error("{} listener cannot accept: {}", options().name, std::strerror(errno));
        co_await all_->loop.sleep(250ms);
      }
    }
  }

  void admit(int descriptor) {
    const auto limit = static_cast<std::size_t>(options().max_connections);
    const bool fits = all_->size() < limit || close_a_resting_connection();
    if (!fits && all_->size() >= limit + turned_away_) {
      all_->metrics.http_refusals(options().name, "connections").Increment();
      ::close(descriptor);
      return;
    }
    if (std::exchange(unwatched_, false)) opened_.notify();
    auto connection = std::make_shared<Connection>(*all_, descriptor);
    tasks_.spawn("connection", fits ? Connection::serve(std::move(connection))
                                    : Connection::turn_away(std::move(connection)));
  }

  // Idle connections must not lock out a client that has something to ask.
  bool close_a_resting_connection() {
    const Clock::time_point rested = Clock::now() + options().idle_timeout - 1s;
    for (Connection* connection : all_->resting) {
      if (connection->deadline() == Clock::time_point::max()) continue;  // already on its way out
      if (connection->deadline() > rested) return false;
      connection->expire();
      return true;
    }
    return false;
  }

  // One coarse timer for all connections, because a timer each costs system calls on every request.
  Task<> enforce_deadlines() {
    const auto tick = std::clamp<Clock::duration>(options().idle_timeout / 4, 10ms, 1s);
    while (co_await all_->loop.sleep(tick)) {
      expire_overdue();
      if (all_->peak_in_flight > kBurstBytes && all_->in_flight < kBurstBytes / 4) {
        // The allocator would keep what the burst has used.
        all_->peak_in_flight = 0;
        co_await tidier_.run([] { malloc_trim(0); });
      }
      unwatched_ = all_->size() == 0;
      if (unwatched_ && !all_->loop.stopping())
        co_await opened_.wait(opened_.generation(), Clock::time_point::max());
    }
  }

  void expire_overdue() {
    for_each([now = Clock::now()](Connection& connection) {
      if (connection.deadline() <= now) connection.expire();
    });
  }

  void for_each(const std::function<void(Connection&)>& visit) {
    for (Connection* connection : all_->busy) visit(*connection);
    for (Connection* connection : all_->resting) visit(*connection);
  }

  std::unique_ptr<Connections> all_;
  tcp::acceptor acceptor_;
  std::uint16_t port_ = 0;
  Signal opened_;
  bool unwatched_ = false;
  std::size_t turned_away_ = 256;  // connections past the limit that may stay while they are told so
  WorkerPool tidier_;
  TaskGroup tasks_;
};

Server::Server(Loop& loop, metrics::Catalogue& metrics, ServerOptions options, Handler& handler)
    : listener_(std::make_unique<Listener>(loop, metrics, std::move(options), handler)) {}

Server::~Server() = default;

std::uint16_t Server::port() const {
  return listener_->port();
}

Task<> Server::run() {
  return listener_->run();
}

void Server::abort() {
  listener_->abort();
}

}  // namespace prerenderd::http
