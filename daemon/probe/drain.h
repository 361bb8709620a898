#pragma once

#include <span>
#include <unordered_set>

#include "daemon/node/poller.h"
#include "daemon/probe/prober.h"
#include "scheduler/pacing/trigger_queue.h"

namespace prerenderd {

// Runs the trigger queue beside the sweep, and refills it from the backlog in the database.
class Drain : public Role {
 public:
  Drain(Node& node, Prober& prober);

  void renew_budget();
  Task<> run() override;

 private:
  bool leading() const { return node_.membership.leads(Singleton::probe); }
  bool submit(std::span<const storage::Detection> detections);
  Task<Polled> refill();
  Task<> pump();
  Task<> fire(TargetId target);
  void note_progress();

  Node& node_;
  Prober& prober_;
  TriggerQueue queue_;
  bool budget_known_ = false;
  bool left_behind_ = false;  // the backlog holds more than the queue
  std::optional<std::unordered_set<TargetId>> fired_during_refill_;
  Signal movable_;
  TaskGroup tasks_;
};

}  // namespace prerenderd
