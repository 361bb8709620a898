#pragma once

#include "daemon/node/node.h"
#include "daemon/node/role.h"

namespace prerenderd {

// Moves bodies to where snapshots.store says, and deletes objects that nothing needs. It runs on the node
// that leads the ingest role, so that nodes whose settings differ for a while do not undo each other's work.
class Keeper : public Role {
 public:
  explicit Keeper(Node& node) : node_(node) {}
  Task<> run() override;

 private:
  Task<> round();
  // True if all were in place already.
  Task<bool> move_all();
  Task<> delete_unused();
  bool goes_on() const;

  Node& node_;
  std::optional<ObjectStore> store_;  // as of the last round
  enum class Said { nothing, moving, settled };
  Said said_ = Said::nothing;  // in the log, since this node began to keep this store
  Instant next_round_{};
  Instant next_pass_{};
};

}  // namespace prerenderd
