#pragma once

#include "daemon/node/poller.h"
#include "daemon/probe/drain.h"
#include "daemon/probe/prober.h"

namespace prerenderd {

// Runs passes, on the node that holds the probe role.
class Sweep : public Role {
 public:
  Sweep(Node& node, Prober& prober, Drain& drain)
      : node_(node), prober_(prober), drain_(drain), tasks_(node.loop) {}
  Task<> run() override;

 private:
  bool leading() const { return node_.membership.leads(Singleton::probe); }
  Task<Polled> poll();
  Task<> apply_rules(std::int64_t rules_hash, std::int64_t listings);
  Task<> follow_trip(std::string rule);
  Task<> follow_trip_aside(std::string rule);
  Task<> watch_origins(std::size_t known);
  Task<Polled> sweep(storage::SweepState state);

  Node& node_;
  Prober& prober_;
  Drain& drain_;
  TaskGroup tasks_;
  bool following_trip_ = false;  // beside the routine pass
  bool passing_ = false;
  bool origins_grew_ = false;
  Signal pass_ended_;
  Instant budget_renewed_at_ = Clock::now();
};

}  // namespace prerenderd
