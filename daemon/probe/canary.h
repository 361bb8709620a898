#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/probe/prober.h"

namespace prerenderd {

// Probes each rule's sample between passes, and trips when much of it has changed.
class Canary : public Role {
 public:
  Canary(Node& node, Prober& prober) : node_(node), prober_(prober) {}
  Task<> run() override;

 private:
  bool leading() const { return node_.membership.leads(Singleton::probe); }
  // Gives the time until the rule's sample is due again.
  Task<Duration> check(std::string rule);

  Node& node_;
  Prober& prober_;
  std::map<std::string, std::shared_ptr<Tally>> unjudged_;  // by rule, until the verdict is stored
};

}  // namespace prerenderd
