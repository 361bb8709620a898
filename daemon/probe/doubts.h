#pragma once

#include <unordered_map>

#include "daemon/probe/confirmer.h"
#include "daemon/probe/prober.h"

namespace prerenderd {

// Knows which pages of a tripped rule have been probed since the trip.
class Doubts : public Confirmer {
 public:
  Doubts(Node& node, Prober& prober) : node_(node), prober_(prober) {}

  bool in_doubt(const UrlKey& key) const override;
  Task<bool> confirm(UrlKey key) override;

 private:
  std::optional<WallTime> tripped_at(const UrlKey& key) const;

  Node& node_;
  Prober& prober_;
  std::unordered_map<TargetId, WallTime> confirmed_;  // with the trip that it answers
};

}  // namespace prerenderd
