#include "daemon/node/poller.h"

#include <spdlog/spdlog.h>

#include "scheduler/pacing/poll_backoff.h"

namespace prerenderd {

Duration poll_ceiling(const Node& node) {
  const Duration idle = node.settings->poll.idle;
  return node.wakeups.working() == false ? std::min<Duration>(idle, 1s) : idle;
}

Task<> poll_until_stopped(Node& node, std::string_view role, Topic topic, std::function<Task<Polled>()> poll,
                          std::function<bool()> active) {
  Signal& signal = node.wakeups.signal(topic);
  metrics::Counter& polls = node.metrics.polls(role);
  metrics::Gauge& exported = node.metrics.poll_interval_seconds(role);
  PollBackoff backoff;
  Duration interval{};
  std::string last_error;
  while (!node.loop.stopping()) {
    const auto seen = signal.generation();
    Polled polled;
    if (!active || active()) {
      polls.Increment();
      try {
        polled = co_await poll();
        last_error.clear();
      } catch (const std::runtime_error& error) {
        // The heartbeat reports an outage, once for all roles.
        if (std::exchange(last_error, error.what()) != error.what() && node.membership.database_up() &&
            !node.loop.stopping()) {
          spdlog::warn("{}: {}", role, error.what());
        }
      }
    }
    if (polled.worked) backoff.reset();
    const Duration next = backoff.next(node.settings->poll.fast, poll_ceiling(node));
    if (std::exchange(interval, next) != next) {
      exported.Set(Seconds(next).count());
      spdlog::debug("{} now polls every {} ms", role, next.count());
    }
    const Duration wait = std::min(interval, polled.next.value_or(interval));
    if (!node.loop.stopping() && co_await signal.wait(seen, Clock::now() + wait)) backoff.reset();
  }
}

}  // namespace prerenderd
