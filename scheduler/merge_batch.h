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
    const bool room = jobs_.size() < capacity_ && jobs_.size() + taken_ < 2 * capacity_;
    return put({std::move(key), std::move(payload), priority}, room);
  }

  // Hands over every job. Follow it with stored() or restore().
  std::vector<Job> take() {
    std::vector<Job> jobs = std::exchange(jobs_, {});
    taken_ = jobs.size();
    if (!std::is_sorted(jobs.begin(), jobs.end(), order_)) jobs = ordered(std::move(jobs));
    reindex(taken_);
    return jobs;
  }

  // Frees the room that was kept in case the taken jobs came back.
  void stored() { taken_ = 0; }

  // Takes back a batch that could not be stored, ahead of what arrived since. Together they never
  // pass twice the capacity.
  void restore(std::vector<Job> jobs) {
    std::vector<Job> later = std::exchange(jobs_, std::move(jobs));
    taken_ = 0;
    reindex(jobs_.size() + later.size());
    for (Job& job : later) put(std::move(job), true);
  }

  std::size_t size() const { return jobs_.size(); }

 private:
  struct Place {
    std::size_t slot;
    std::uint8_t tag;
  };

  // A bucket sort: linear, since a batch has few distinct ranks.
  std::vector<Job> ordered(std::vector<Job> jobs) const {
    const auto before = [this](const Job* a, const Job* b) { return order_(*a, *b); };
    std::map<const Job*, std::vector<std::uint32_t>, decltype(before)> ranks(before);
    for (std::uint32_t i = 0; i < jobs.size(); ++i) ranks[&jobs[i]].push_back(i);
    std::vector<Job> sorted;
    sorted.reserve(jobs.size());
    for (const auto& rank : ranks) {
      for (const std::uint32_t i : rank.second) sorted.push_back(std::move(jobs[i]));
    }
    return sorted;
  }

  // The slot that holds `key`, or the free one where it belongs.
  Place find(const Key& key) const {
    // std::hash of an integer is the integer; the multiplication spreads it over the high bits.
    const std::uint64_t hash = std::hash<Key>{}(key) * 0x9E3779B97F4A7C15ULL;
    const auto tag = static_cast<std::uint8_t>((hash >> (shift_ - 7)) | 0x80U);
    std::size_t slot = hash >> shift_;
    while (tags_[slot] != 0 && (tags_[slot] != tag || jobs_[positions_[slot]].key != key)) {
      slot = (slot + 1) & (tags_.size() - 1);
    }
    return {slot, tag};
  }

  bool put(Job&& job, bool room) {
    const Place place = find(job.key);
    if (tags_[place.slot] != 0) {
      Job& held = jobs_[positions_[place.slot]];
      held.payload.merge(std::move(job.payload));
      held.priority = std::max(held.priority, job.priority);
      return true;
    }
    if (!room) return false;
    occupy(place, jobs_.size());
    jobs_.push_back(std::move(job));
    if (2 * jobs_.size() > tags_.size()) reindex(jobs_.size());
    return true;
  }

  void occupy(Place place, std::size_t position) {
    tags_[place.slot] = place.tag;
    positions_[place.slot] = static_cast<std::uint32_t>(position);
  }

  void reindex(std::size_t expected) {
    const std::size_t slots = std::bit_ceil(std::max<std::size_t>(2 * expected, 16));
    shift_ = 64 - std::countr_zero(slots);
    tags_.assign(slots, 0);
    positions_.resize(slots);
    jobs_.reserve(expected);
    for (std::size_t i = 0; i < jobs_.size(); ++i) occupy(find(jobs_[i].key), i);
  }

  std::size_t capacity_;
  Order order_;
  std::size_t taken_ = 0;
  std::vector<Job> jobs_;
  // Open addressing. A new key reads only the tags, which at a byte each stay in the CPU's cache.
  std::vector<std::uint8_t> tags_;  // 0: free
  std::vector<std::uint32_t> positions_;
  int shift_ = 0;
};

}  // namespace prerenderd
