#pragma once

#include <unordered_map>

#include "daemon/node/timed_calls.h"
#include "daemon/probe/confirmer.h"
#include "daemon/probe/prober.h"

namespace prerenderd {

// Knows which pages of a tripped rule have been probed since the trip.
class Doubts : public Confirmer, public Role {
 public:
  Doubts(Node& node, Prober& prober);

  bool in_doubt(const UrlKey& key) const override;
  Task<bool> confirm(UrlKey key) override;
  Task<> run() override;

 private:
  Task<bool> probe_unless_probed(UrlKey key);
  std::optional<WallTime> tripped_at(const UrlKey& key) const;

  Node& node_;
  Prober& prober_;
  std::unordered_map<TargetId, WallTime> confirmed_;  // with the trip that it answers
  TimedCalls attempts_;
};

}  // namespace prerenderd
