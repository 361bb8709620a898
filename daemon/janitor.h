#pragma once

#include "daemon/node/node.h"
#include "daemon/node/role.h"

namespace prerenderd {

// Housekeeping on every node: deletes what has expired, audits new snapshots, and keeps the cluster's counts
// ready for a scrape.
class Janitor : public Role {
 public:
  explicit Janitor(Node& node) : node_(node) {}
  Task<> run() override;

 private:
  Task<> count();
  Task<> tidy();
  Task<> expire();
  // True if pages are left.
  Task<bool> audit();

  Node& node_;
  Instant pruned_at_ = Clock::now();
};

}  // namespace prerenderd
