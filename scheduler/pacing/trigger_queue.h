#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <unordered_map>

#include "scheduler/base/ids.h"
#include "scheduler/base/time.h"
#include "scheduler/pacing/pacer.h"

namespace prerenderd {

struct TriggerLimits {
  double rate_per_second = 5;
  int concurrency = 4;
  int max_pending = 5000;
  int max_per_pass = 0;  // 0: no limit
};

// Decides which trigger starts when. What it refuses or abandons stays in the database's backlog.
class TriggerQueue {
 public:
  enum class Submitted { queued, duplicate, queue_full, budget };

  explicit TriggerQueue(TriggerLimits limits) : limits_(limits) {}
  void set_limits(TriggerLimits limits);

  // A target in flight is queued again, and starts once it has finished. With no room, the least requested
  // target is the one that is refused.
  Submitted submit(TargetId target, float demand);
  // The most requested target, if the limits let one start now.
  std::optional<TargetId> start(Instant now);
  // Nothing if time alone will not let one start.
  std::optional<Instant> next_start(Instant now) const;
  // One that made no page due gives its part of the budget back.
  void finish(TargetId target, bool done = true);
  // Renews the budget. What is still pending counts against the new one.
  void begin_pass(int already_spent = 0);
  // Drops what is pending, and says how many that was.
  std::size_t abandon();

  std::size_t depth() const { return pending_.size(); }
  std::size_t in_flight() const { return in_flight_.size(); }
  // How many new targets submit() would take now.
  std::size_t room() const;
  bool is_in_flight(TargetId target) const { return in_flight_.contains(target); }

 private:
  struct Entry {
    float demand;
    std::uint64_t arrival;
    TargetId target;

    bool operator<(const Entry& other) const {
      return demand != other.demand ? demand > other.demand : arrival < other.arrival;
    }
  };

  std::size_t budget_left() const;
  const Entry* startable() const;

  TriggerLimits limits_;
  Pacer pacer_;
  std::optional<Instant> last_start_;
  std::set<Entry> order_;
  std::unordered_map<TargetId, Entry> pending_;
  std::unordered_map<TargetId, std::uint64_t> in_flight_;  // with the pass that paid for it
  std::uint64_t pass_ = 0;
  std::uint64_t arrivals_ = 0;
  std::int64_t spent_ = 0;
};

}  // namespace prerenderd
