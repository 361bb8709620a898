#include "daemon/node/wakeups.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "storage/nodes.h"

namespace prerenderd {
namespace {

const std::string kChannel = "prerenderd";
constexpr char kTest = 't';
// Commits that notify are serialised, so a busy node sends one for many events.
constexpr Duration kNotificationGap = 15ms;

}  // namespace

Wakeups::Wakeups(Loop& loop, Database& database, metrics::Catalogue& metrics, std::string url,
                 std::int64_t node_id)
    : loop_(loop),
      database_(database),
      working_gauge_(metrics.notifications_working),
      url_(std::move(url)),
      node_(std::to_string(node_id) + ":"),
      stop_descriptor_(eventfd(0, EFD_CLOEXEC)),
      tasks_(loop) {}

Wakeups::~Wakeups() {
  eventfd_write(stop_descriptor_, 1);
  if (listener_.joinable()) listener_.join();
  close(stop_descriptor_);
}

void Wakeups::start() {
  listener_ = std::thread([this] { listen(); });
}

Task<> Wakeups::stop() {
  eventfd_write(stop_descriptor_, 1);
  tested_.notify();
  co_await tasks_.join();
}

void Wakeups::announce(Topic topic) {
  State& state = topics_.at(static_cast<std::size_t>(topic));
  state.signal.notify();
  state.unsent = true;
  if (!std::exchange(sending_, true)) tasks_.spawn("notifications", send_notifications());
}

void Wakeups::wake_all() {
  for (State& state : topics_) state.signal.notify();
}

// A payload is the sender, a colon, and a digit for each topic.
Task<> Wakeups::send_notifications() {
  for (;;) {
    std::string payload = node_;
    for (std::size_t i = 0; i < topics_.size(); ++i) {
      if (std::exchange(topics_.at(i).unsent, false)) payload += std::to_string(i);
    }
    if (payload == node_) break;
    try {
      co_await database_.run([&](storage::Connection& db) { storage::notify(db, kChannel, payload); });
    } catch (const std::runtime_error& error) {
      spdlog::debug("a notification was not sent: {}", error.what());
    }
    co_await loop_.sleep(kNotificationGap);
  }
  sending_ = false;
}

void Wakeups::receive(const std::string& payload) {
  if (payload == node_ + kTest) return set_working(true);
  if (payload.starts_with(node_)) return;
  for (const char digit : payload.substr(payload.find(':') + 1)) {
    if (const auto i = static_cast<std::size_t>(digit - '0'); i < topics_.size())
      topics_.at(i).signal.notify();
  }
}

void Wakeups::set_working(bool working) {
  if (std::exchange(working_, working) == working) return;
  working_gauge_.Set(working ? 1 : 0);
  tested_.notify();
  // Notifications may have been missed, and the ceiling on polls has moved.
  wake_all();
}

// Behind a transaction pooler LISTEN succeeds and delivers nothing, so only a round trip is proof.
Task<> Wakeups::self_test() {
  working_.reset();
  do {
    try {
      co_await database_.run([&](storage::Connection& db) { storage::notify(db, kChannel, node_ + kTest); });
      break;
    } catch (const std::runtime_error& error) {
      spdlog::debug("the test notification was not sent: {}", error.what());
      if (!working_) set_working(false);
    }
  } while (co_await loop_.sleep(1s) && working_ != true);
  co_await tested_.wait_until([this] { return working_.has_value() || loop_.stopping(); }, Clock::now() + 3s);
  if (!working_) set_working(false);
}

void Wakeups::listen() {
  const auto ready = [this] {
    loop_.post([this] {
      if (!loop_.stopping()) tasks_.spawn("notifications", self_test());
    });
  };
  const auto deliver = [this](const std::string& payload) {
    loop_.post([this, payload] { receive(payload); });
  };
  for (pollfd stop{.fd = stop_descriptor_, .events = POLLIN}; stop.revents == 0; poll(&stop, 1, 1000)) {
    try {
      storage::Connection(url_).listen(kChannel, stop_descriptor_, ready, deliver);
    } catch (const storage::Error&) {
      loop_.post([this] {
        working_.reset();
        working_gauge_.Set(0);
      });
    }
  }
}

}  // namespace prerenderd
