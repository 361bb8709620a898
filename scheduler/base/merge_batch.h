#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

namespace prerenderd {

struct StrongestFirst {
  template <class Job>
  bool operator()(const Job& a, const Job& b) const {
    return a.priority > b.priority;
  }
};

// Holds each key once: a repeat calls `payload.merge(later)` and keeps the higher priority.
// Jobs that `Order` does not tell apart leave in order of arrival.
template <class Key, class Payload, class Order = StrongestFirst>
class MergeBatch {
 public:
  struct Job {
    Key key;
    Payload payload;
    int priority = 0;
  };

  explicit MergeBatch(std::size_t capacity, Order order = {})
      : capacity_(capacity), order_(std::move(order)) {
    reindex(0);
  }

  // False if the key is new and there is no room for it.
  bool add(Key key, Payload payload, int priority = 0) {
    const std::size_t limit = std::min(capacity_, 2 * capacity_ - std::min(taken_, 2 * capacity_));
    if (inbox_.size() == kInboxJobs || jobs_.size() + inbox_.size() >= limit) settle();
    if (jobs_.size() >= limit && slots_[find(key)].position == kFree) return false;
    inbox_.push_back({std::move(key), std::move(payload), priority});
    return true;
  }

  // Hands over every job. Follow it with stored() or restore().
  std::vector<Job> take() {
    settle();
    taken_ = jobs_.size();
    std::vector<Job> jobs =
        std::is_sorted(jobs_.begin(), jobs_.end(), order_) ? std::exchange(jobs_, {}) : move_in_order();
    jobs_.clear();
    reindex(taken_);
    return jobs;
  }

  // Frees the room that was kept in case the taken jobs came back.
  void stored() { taken_ = 0; }

  // Takes back a batch that could not be stored, ahead of what arrived since. Together they never
  // pass twice the capacity.
  void restore(std::vector<Job> jobs) {
    settle();
    std::vector<Job> later = std::exchange(jobs_, std::move(jobs));
    taken_ = 0;
    reindex(jobs_.size() + later.size());
    for (Job& job : later) put(std::move(job));
  }

  bool empty() const { return jobs_.empty() && inbox_.empty(); }
  // Costs a few dozen lookups.
  std::size_t size() const {
    std::size_t count = jobs_.size();
    for (auto job = inbox_.begin(); job != inbox_.end(); ++job) {
      const auto same = [&](const Job& earlier) { return earlier.key == job->key; };
      if (slots_[find(job->key)].position == kFree && std::none_of(inbox_.begin(), job, same)) ++count;
    }
    return count;
  }

 private:
  static constexpr std::size_t kInboxJobs = 32;
  static constexpr std::uint32_t kFree = UINT32_MAX;

  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t position = kFree;  // in jobs_
  };

  // A bucket sort: linear, since a batch has few distinct ranks.
  std::vector<Job> move_in_order() {
    const auto before = [this](const Job* a, const Job* b) { return order_(*a, *b); };
    std::map<const Job*, std::vector<std::uint32_t>, decltype(before)> ranks(before);
    for (std::uint32_t i = 0; i < jobs_.size(); ++i) ranks[&jobs_[i]].push_back(i);
    std::vector<Job> sorted;
    sorted.reserve(jobs_.size());
    for (const auto& rank : ranks) {
      for (const std::uint32_t i : rank.second) sorted.push_back(std::move(jobs_[i]));
    }
    return sorted;
  }

  // std::hash of an integer is the integer; the multiplication spreads it over the high bits.
  static std::uint32_t hash_of(const Key& key) {
    return (std::hash<Key>{}(key) * 0x9E3779B97F4A7C15ULL) >> 32;
  }

  // The slot that holds `key`, or the free one where it belongs.
  std::size_t find(const Key& key) const {
    const std::uint32_t hash = hash_of(key);
    for (std::size_t at = hash >> shift_;; at = (at + 1) & (slots_.size() - 1)) {
      const Slot slot = slots_[at];
      if (slot.position == kFree || (slot.hash == hash && jobs_[slot.position].key == key)) return at;
    }
  }

  // A large batch misses the CPU's cache on every lookup. Looking up several at once overlaps the waits.
  void settle() {
    for (const Job& job : inbox_) __builtin_prefetch(&slots_[hash_of(job.key) >> shift_]);
    for (const Job& job : inbox_) {
      const std::size_t position = slots_[hash_of(job.key) >> shift_].position;
      __builtin_prefetch(jobs_.data() + std::min(position, jobs_.size()));
    }
    for (Job& job : inbox_) put(std::move(job));
    inbox_.clear();
  }

  void put(Job&& job) {
    Slot& slot = slots_[find(job.key)];
    if (slot.position != kFree) {
      Job& held = jobs_[slot.position];
      held.payload.merge(std::move(job.payload));
      held.priority = std::max(held.priority, job.priority);
      return;
    }
    slot = {hash_of(job.key), static_cast<std::uint32_t>(jobs_.size())};
    jobs_.push_back(std::move(job));
    if (2 * jobs_.size() > slots_.size()) reindex(jobs_.size());
  }

  void reindex(std::size_t expected) {
    const std::size_t count = std::bit_ceil(std::max<std::size_t>(2 * expected, 16));
    shift_ = 32 - std::countr_zero(count);
    slots_.assign(count, {});
    jobs_.reserve(expected);
    for (std::uint32_t i = 0; i < jobs_.size(); ++i) slots_[find(jobs_[i].key)] = {hash_of(jobs_[i].key), i};
  }

  std::size_t capacity_;
  Order order_;
  std::size_t taken_ = 0;
  std::vector<Job> inbox_;   // accepted, and not yet merged into jobs_
  std::vector<Job> jobs_;    // in order of arrival
  std::vector<Slot> slots_;  // open addressing, at most half full
  int shift_ = 0;
};

}  // namespace prerenderd
