#include "daemon/daemon.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "daemon/database_server.h"
#include "daemon/host/state_lock.h"
#include "daemon/logging.h"
#include "daemon/roles.h"
#include "daemon/stop_deadline.h"

namespace prerenderd {
namespace {

// What a stop may take beyond stop_timeout: to cut work short and leave, and to shut a private cluster down.
constexpr Duration kTimeToLeave = 10s;
constexpr Duration kTimeToShutDown = 40s;

// Every connection is a descriptor, and the usual soft limit is 1024.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 1 << 20);
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Start, signals and stop.
class Daemon {
 public:
  explicit Daemon(const std::function<config::Loaded()>& reload)
      : load_(reload), signals_(loop_.io(), SIGTERM, SIGINT, SIGHUP), server_(loop_), chores_(loop_) {}

  int run(config::Settings settings) {
    note_stop_limit(settings);
    await_signal();
    loop_.run(live(std::move(settings)));
    return status_;
  }

 private:
  Task<> live(config::Settings settings) {
    try {
      lock_.emplace(settings.state_dir);
      const std::string url = co_await server_.open(settings);
      node_.emplace(loop_, metrics_, std::move(settings), url);
      roles_.emplace(*node_);
    } catch (const std::exception& error) {
      spdlog::error("cannot start: {}", error.what());
      status_ = 1;
    }
    if (roles_ && !loop_.stopping()) co_await work();
    co_await server_.close();
  }

  Task<> work() {
    node_->wakeups.start();
    co_await node_->membership.beat();
    chores_.spawn("heartbeat", node_->membership.run());
    chores_.spawn("private cluster", server_.supervise());
    roles_->start();
    spdlog::info("{}", roles_->greeting());
    sd_notify(0, "READY=1");
    if (reload_owed_) chores_.spawn("reload", reload());

    // The watchdog is fed from the loop, so a stuck loop gets the daemon restarted.
    for (Instant due = Clock::now() + 1s; co_await loop_.sleep_until(due); due = Clock::now() + 1s) {
      metrics_.event_loop_lag_seconds.Observe(Seconds(Clock::now() - due).count());
      node_->membership.check();
      sd_notify(0, "WATCHDOG=1");
    }

    spdlog::info("stopping");
    sd_notify(0, "STOPPING=1");
    // Only a database call can hang past that, and the end of a private cluster ends it.
    if (!co_await roles_->finish()) {
      spdlog::error("the database does not answer, so some work is not stored");
      status_ = 1;
      co_await server_.close();
    }
    co_await roles_->join();
    co_await chores_.join();
    chores_.spawn("leaving the cluster", node_->membership.leave());
    co_await chores_.join();
    co_await node_->wakeups.stop();
  }

  void await_signal() {
    signals_.async_wait([this](const boost::system::error_code& error, int number) {
      if (error) return;
      if (number != SIGHUP) {
        if (!deadline_) deadline_.emplace(stop_limit_);
        loop_.stop();
      } else if (!roles_) {
        reload_owed_ = true;
      } else if (!loop_.stopping()) {
        chores_.spawn("reload", reload());
      }
      await_signal();
    });
  }

  void note_stop_limit(const config::Settings& settings) {
    stop_limit_ =
        settings.stop_timeout + kTimeToLeave + (settings.database.url.empty() ? kTimeToShutDown : 0s);
  }

  Task<> reload() {
    config::Loaded loaded = co_await node_->cpu.run(std::cref(load_));
    for (const std::string& error : loaded.errors) spdlog::error("the old settings stay: {}", error);
    if (loaded.errors.empty()) {
      for (const std::string& key : config::keep_fixed(loaded.settings, *node_->settings)) {
        spdlog::warn("{} changes only with a restart", key);
      }
      set_log_level(loaded.settings.log.level);
      note_stop_limit(loaded.settings);
      node_->settings = std::make_shared<const config::Settings>(std::move(loaded.settings));
      node_->wakeups.wake_all();
      spdlog::info("the settings were reloaded");
    }
    metrics_.reloads(loaded.errors.empty() ? "done" : "failed").Increment();
  }

  const std::function<config::Loaded()>& load_;
  std::optional<StopDeadline> deadline_;  // first, so that it also bounds the end of the others
  Loop loop_;
  boost::asio::signal_set signals_;
  metrics::Catalogue metrics_;
  std::optional<StateLock> lock_;
  DatabaseServer server_;
  std::optional<Node> node_;
  std::optional<Roles> roles_;
  TaskGroup chores_;
  Duration stop_limit_{};
  bool reload_owed_ = false;  // SIGHUP came during the start
  int status_ = 0;
};

}  // namespace

int run_daemon(config::Settings settings, const std::function<config::Loaded()>& reload) {
  raise_descriptor_limit();
  start_logging(settings.log.format);
  set_log_level(settings.log.level);
  const int status = Daemon(reload).run(std::move(settings));
  stop_logging();
  return status;
}

}  // namespace prerenderd
