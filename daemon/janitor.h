#pragma once

#include "daemon/node/node.h"
#include "daemon/node/role.h"

namespace prerenderd {

// Housekeeping on every node: deletes what has expired, and keeps the cluster's counts ready for a scrape.
class Janitor : public Role {
 public:
  explicit Janitor(Node& node) : node_(node) {}
  Task<> run() override;

 private:
  Task<> count();
  Task<> tidy();

  Node& node_;
  Instant pruned_at_ = Clock::now();
};

}  // namespace prerenderd
