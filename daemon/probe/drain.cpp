#include "daemon/probe/drain.h"

#include <spdlog/spdlog.h>

#include "storage/backlog.h"
#include "storage/invalidations.h"

namespace prerenderd {
namespace {

// Of each of several sites, so that the queue always has room for another's.
constexpr std::size_t kBacklogHead = 200;

TriggerLimits limits_of(const config::Settings& settings) {
  const auto& trigger = settings.probe.trigger;
  return {trigger.rate_per_second, trigger.concurrency, trigger.max_pending, trigger.max_per_pass};
}

}  // namespace

Drain::Drain(Node& node, Prober& prober)
    : node_(node), prober_(prober), queue_(limits_of(*node.settings)), tasks_(node.loop) {
  prober.submit = [this](std::span<const storage::Detection> detections) { return submit(detections); };
}

Task<> Drain::run() {
  tasks_.spawn("triggers", pump());
  co_await poll_until_stopped(
      node_, "trigger", Topic::trigger, [this] { return refill(); }, [this] { return leading(); });
  movable_.notify();
  co_await tasks_.join();
}

void Drain::renew_budget() {
  queue_.begin_pass();
  note_progress();
}

bool Drain::submit(std::span<const storage::Detection> detections) {
  // With several sites, all go through the backlog, which is read from each in turn.
  if (!leading() || !budget_known_ || node_.settings->sites.size() > 1) return false;
  for (const storage::Detection& detection : detections) {
    const auto submitted = queue_.submit(detection.target, detection.demand);
    if (submitted != TriggerQueue::Submitted::queue_full && submitted != TriggerQueue::Submitted::budget)
      continue;
    node_.metrics.triggers_deferred(submitted == TriggerQueue::Submitted::budget ? "budget" : "queue_full")
        .Increment();
    left_behind_ = true;
  }
  note_progress();
  return true;
}

void Drain::note_progress() {
  node_.metrics.trigger_queue_depth.Set(static_cast<double>(queue_.depth()));
  movable_.notify();
  // A refill reads past all that is queued, so it waits for a tenth of that to be free.
  if (left_behind_ && queue_.room() > queue_.depth() / 10) {
    left_behind_ = false;
    node_.wakeups.signal(Topic::trigger).notify();
  }
}

Task<Polled> Drain::refill() {
  const auto settings = node_.settings;
  queue_.set_limits(limits_of(*settings));
  if (!budget_known_) {
    queue_.begin_pass(co_await node_.database.run(storage::triggered_in_pass));
    budget_known_ = true;
  }

  const auto work = co_await node_.database.run(storage::find_drain_work);
  bool more = false;
  if (work.fan_outs) {
    auto fan_out = co_await node_.database.run([&](storage::Connection& db) {
      return storage::continue_fan_outs(db, settings->render.verified_interval);
    });
    more = std::exchange(fan_out.unfinished, false);
    prober_.publish(fan_out);
  }
  if (work.distrust) {
    auto unverified = co_await node_.database.run([&](storage::Connection& db) {
      return storage::apply_distrust(db, settings->render.verified_interval);
    });
    more = more || unverified;
    if (unverified) prober_.publish({.touched = std::move(*unverified)});
  }
  const storage::Fed fed =
      work.invalidations ? co_await node_.database.run(storage::feed_invalidations) : storage::Fed::nothing;
  if (fed != storage::Fed::nothing) more = true;

  if (work.released && !(co_await node_.database.run(storage::feed_released)).empty()) more = true;

  std::size_t taken = 0;
  if (work.backlog || work.invalidations) left_behind_ = true;
  if (fed == storage::Fed::pages_ahead ||
      ((work.backlog || work.invalidations) && queue_.room() > queue_.depth() / 10)) {
    const std::vector<SiteId> sites = settings->site_ids();
    std::size_t limit = queue_.depth() + queue_.in_flight() + queue_.room();
    if (sites.size() > 1) limit = std::clamp<std::size_t>(limit / sites.size(), 1, kBacklogHead);
    fired_during_refill_.emplace();
    const auto backlog = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::read_backlog(db, sites, limit); });
    for (const storage::Detection& waiting : backlog) {
      if (queue_.is_in_flight(waiting.target) || fired_during_refill_->contains(waiting.target) || !leading())
        continue;
      taken += queue_.submit(waiting.target, waiting.demand) == TriggerQueue::Submitted::queued ? 1 : 0;
    }
    fired_during_refill_.reset();
    left_behind_ = backlog.size() >= limit;
  }
  note_progress();
  co_return Polled{taken > 0 || more, more ? std::optional(0ms) : std::nullopt};
}

Task<> Drain::pump() {
  for (;;) {
    if (!leading()) {
      node_.metrics.triggers("abandoned").Increment(static_cast<double>(queue_.abandon()));
      node_.metrics.trigger_queue_depth.Set(0);
      budget_known_ = false;
      if (node_.loop.stopping()) co_return;
    }
    while (const auto target = queue_.start(Clock::now())) tasks_.spawn("trigger", fire(*target));
    node_.metrics.trigger_queue_depth.Set(static_cast<double>(queue_.depth()));
    co_await movable_.wait(movable_.generation(), queue_.next_start(Clock::now()).value_or(Instant::max()));
  }
}

Task<> Drain::fire(TargetId target) {
  const bool budgeted = node_.settings->probe.trigger.max_per_pass > 0;
  bool done = false;
  try {
    // None is done for a page that was rendered meanwhile.
    done = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::trigger(db, {&target, 1}, budgeted) > 0; });
    if (done) {
      node_.metrics.triggers("done").Increment();
      node_.wakeups.announce(Topic::render);
    }
  } catch (const std::runtime_error& error) {
    // It is still in the backlog, where the next poll finds it.
    node_.metrics.triggers("failed").Increment();
    spdlog::debug("a trigger failed: {}", error.what());
  }
  if (fired_during_refill_) fired_during_refill_->insert(target);
  queue_.finish(target, done);
  note_progress();
}

}  // namespace prerenderd
