#include "scheduler/pacing/trigger_queue.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace prerenderd {

void TriggerQueue::set_limits(TriggerLimits limits) {
  // A wait that a very slow rate began must not outlast that rate.
  if (last_start_ && limits.rate_per_second != limits_.rate_per_second) {
    pacer_ = {};
    pacer_.take(*last_start_, spacing_for(limits.rate_per_second));
  }
  limits_ = limits;
}

TriggerQueue::Submitted TriggerQueue::submit(TargetId target, float demand) {
  if (const auto held = pending_.find(target); held != pending_.end()) {
    order_.erase(held->second);
    if (demand > held->second.demand) held->second = {demand, arrivals_++, target};
    order_.insert(held->second);
    return Submitted::duplicate;
  }
  const Submitted outcome = depth() >= budget_left() ? Submitted::budget
                            : room() == 0            ? Submitted::queue_full
                                                     : Submitted::queued;
  const Entry entry{demand > 0 ? demand : 0, arrivals_++, target};  // NaN would break the order
  order_.insert(entry);
  pending_.emplace(target, entry);
  if (outcome != Submitted::queued) pending_.erase(order_.extract(std::prev(order_.end())).value().target);
  return outcome;
}

std::optional<TargetId> TriggerQueue::start(Instant now) {
  const Entry* first = startable();
  if (first == nullptr || pacer_.next(now) > now) return std::nullopt;
  const Entry entry = *first;
  order_.erase(entry);
  pending_.erase(entry.target);
  in_flight_.emplace(entry.target, pass_);
  pacer_.take(now, spacing_for(limits_.rate_per_second));
  last_start_ = now;
  ++spent_;
  return entry.target;
}

std::optional<Instant> TriggerQueue::next_start(Instant now) const {
  if (startable() == nullptr) return std::nullopt;
  return pacer_.next(now);
}

void TriggerQueue::finish(TargetId target, bool done) {
  const auto ended = in_flight_.extract(target);
  if (ended && !done && ended.mapped() == pass_) --spent_;
}

void TriggerQueue::begin_pass(int already_spent) {
  ++pass_;
  spent_ = already_spent;
}

std::size_t TriggerQueue::abandon() {
  order_.clear();
  return std::exchange(pending_, {}).size();
}

std::size_t TriggerQueue::room() const {
  const std::size_t limit = std::min<std::size_t>(budget_left(), std::max(limits_.max_pending, 0));
  return limit - std::min(limit, depth());
}

std::size_t TriggerQueue::budget_left() const {
  if (limits_.max_per_pass <= 0) return std::numeric_limits<std::size_t>::max();
  return static_cast<std::size_t>(std::max<std::int64_t>(limits_.max_per_pass - spent_, 0));
}

const TriggerQueue::Entry* TriggerQueue::startable() const {
  if (std::cmp_greater_equal(in_flight(), limits_.concurrency) || budget_left() == 0) return nullptr;
  for (const Entry& entry : order_) {
    if (!in_flight_.contains(entry.target)) return &entry;
  }
  return nullptr;
}

}  // namespace prerenderd
