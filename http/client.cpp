#include "http/client.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include <unordered_map>
#include <unordered_set>

#include "http/transfer.h"

namespace prerenderd::http {

namespace asio = boost::asio;
using Stream = asio::posix::stream_descriptor;

// libcurl's multi-socket interface on the loop: curl names sockets and a timeout, and we say when they fire.
class Client::Multi {
 public:
  explicit Multi(Loop& loop) : loop_(loop), timer_(std::make_shared<asio::steady_timer>(loop.io())) {
    static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
    multi_ = initialised == CURLE_OK ? curl_multi_init() : nullptr;
    if (multi_ == nullptr) throw std::runtime_error("libcurl failed to start");
    curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, 256L);
    curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(
        multi_, CURLMOPT_SOCKETFUNCTION, +[](CURL*, curl_socket_t socket, int what, void* self, void*) {
          static_cast<Multi*>(self)->watch(socket, what);
          return 0;
        });
    curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
    curl_multi_setopt(
        multi_, CURLMOPT_TIMERFUNCTION, +[](CURLM*, long milliseconds, void* self) {
          static_cast<Multi*>(self)->set_timer(milliseconds);
          return 0;
        });
  }
  Multi(const Multi&) = delete;
  ~Multi() {
    for (Transfer* transfer : running_) curl_multi_remove_handle(multi_, transfer->handle());
    curl_multi_cleanup(multi_);
  }

  Task<Fetched> fetch(Fetch request) {
    Transfer transfer(std::move(request));
    if (aborted_) transfer.fail(Fetched::Failure::transport, kAborted);
    if (transfer.result.ok()) {
      if (const CURLMcode code = curl_multi_add_handle(multi_, transfer.handle()); code != CURLM_OK) {
        transfer.fail(Fetched::Failure::transport, curl_multi_strerror(code));
      } else {
        running_.insert(&transfer);
        co_await transfer.done.wait(0, Clock::time_point::max());
      }
    }
    co_return std::move(transfer.result);
  }

  void abort() {
    aborted_ = true;
    while (!running_.empty()) {
      Transfer& transfer = **running_.begin();
      transfer.fail(Fetched::Failure::transport, kAborted);
      finish(transfer, CURLE_ABORTED_BY_CALLBACK);
    }
  }

 private:
  static constexpr std::string_view kAborted = "the daemon is stopping";

  struct Socket {
    Socket(asio::io_context& io, curl_socket_t descriptor) : stream(io, descriptor) {}
    Socket(const Socket&) = delete;
    ~Socket() { stream.release(); }  // curl closes it

    Stream stream;
    int wanted = 0;   // CURL_POLL_IN and CURL_POLL_OUT
    int waiting = 0;  // likewise
  };

  void watch(curl_socket_t descriptor, int what) {
    if (what == CURL_POLL_REMOVE) {
      sockets_.erase(descriptor);
      return;
    }
    std::shared_ptr<Socket>& socket = sockets_[descriptor];
    if (!socket) socket = std::make_shared<Socket>(loop_.io(), descriptor);
    socket->wanted = what;
    arm(socket);
  }

  void arm(const std::shared_ptr<Socket>& socket) {
    for (const int event : {CURL_POLL_IN, CURL_POLL_OUT}) {
      if ((socket->wanted & ~socket->waiting & event) == 0) continue;
      socket->waiting |= event;
      socket->stream.async_wait(
          event == CURL_POLL_IN ? Stream::wait_read : Stream::wait_write,
          [this, event, weak = std::weak_ptr(socket)](const boost::system::error_code&) {
            if (!weak.expired()) on_ready(weak, event);
          });
    }
  }

  // Holds no strong reference while curl runs: curl may close the socket and reuse its number.
  void on_ready(const std::weak_ptr<Socket>& weak, int event) {
    Socket& socket = *weak.lock();
    socket.waiting &= ~event;
    if ((socket.wanted & event) != 0) {
      act(socket.stream.native_handle(), event == CURL_POLL_IN ? CURL_CSELECT_IN : CURL_CSELECT_OUT);
    }
    if (const auto alive = weak.lock()) arm(alive);
  }

  void set_timer(long milliseconds) {
    if (milliseconds < 0) {
      timer_->cancel();
      return;
    }
    timer_->expires_after(std::chrono::milliseconds(milliseconds));
    timer_->async_wait([this, alive = std::weak_ptr(timer_)](const boost::system::error_code& cancelled) {
      if (cancelled || alive.expired()) return;
      act(CURL_SOCKET_TIMEOUT, 0);
      // curl does not repeat a timeout that it has already announced, even if we woke a little early.
      long left = -1;
      curl_multi_timeout(multi_, &left);
      if (left >= 0 && timer_->expiry() <= Clock::now()) set_timer(left);
    });
  }

  void act(curl_socket_t descriptor, int events) {
    int count = 0;
    curl_multi_socket_action(multi_, descriptor, events, &count);
    while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
      if (message->msg == CURLMSG_DONE) finish(Transfer::of(message->easy_handle), message->data.result);
    }
  }

  void finish(Transfer& transfer, CURLcode code) {
    running_.erase(&transfer);
    curl_multi_remove_handle(multi_, transfer.handle());
    transfer.finish(code);
  }

  Loop& loop_;
  std::shared_ptr<asio::steady_timer> timer_;
  CURLM* multi_;
  std::unordered_map<curl_socket_t, std::shared_ptr<Socket>> sockets_;
  std::unordered_set<Transfer*> running_;
  bool aborted_ = false;
};

Client::Client(Loop& loop) : multi_(std::make_unique<Multi>(loop)) {}
Client::~Client() = default;

Task<Fetched> Client::fetch(Fetch request) {
  return multi_->fetch(std::move(request));
}

void Client::abort() {
  multi_->abort();
}

}  // namespace prerenderd::http
