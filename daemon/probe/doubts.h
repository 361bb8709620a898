#pragma once

#include <memory>
#include <unordered_map>

#include "daemon/probe/confirmer.h"
#include "daemon/probe/prober.h"

namespace prerenderd {

// Knows which pages of a tripped rule have been probed since the trip.
class Doubts : public Confirmer, public Role {
 public:
  Doubts(Node& node, Prober& prober) : node_(node), prober_(prober), attempts_(node.loop) {}

  bool in_doubt(const UrlKey& key) const override;
  Task<bool> confirm(UrlKey key) override;
  Task<> run() override;

 private:
  struct Attempt {
    bool confirmed = false;
    Signal ended;
  };
  Task<> attempt(UrlKey key, std::shared_ptr<Attempt> outcome);
  Task<bool> probe_unless_probed(UrlKey key);
  std::optional<WallTime> tripped_at(const UrlKey& key) const;

  Node& node_;
  Prober& prober_;
  std::unordered_map<TargetId, WallTime> confirmed_;  // with the trip that it answers
  TaskGroup attempts_;
};

}  // namespace prerenderd
