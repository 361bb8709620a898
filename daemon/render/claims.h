#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/probe/prober.h"
#include "scheduler/target/lease.h"

namespace prerenderd {

// Hands out leases, to the built-in renderer and to outside workers alike.
class Claims {
 public:
  Claims(Node& node, Prober& prober) : node_(node), prober_(prober) {}

  struct Claimed {
    std::vector<Lease> leases;
    std::optional<Duration> next;  // known time until there is more
    void sooner(Duration wait) { next = std::max(1ms, std::min(wait, next.value_or(wait))); }
  };
  Task<Claimed> claim(int limit, Duration lease);
  // Probes the leases' rule sources, as far as the side share allows, so that a probe after the render
  // can tie the baseline to it. Never throws.
  Task<> probe_before(std::vector<Lease> leases);

  void note_result(bool site_in_trouble,
                   std::optional<SiteId> site = std::nullopt);  // without a site, for all
  // A render that sees its rule's source needs no probes around it.
  void note_rule(const std::string& rule, bool seen_by_render);

 private:
  // Adds to `claimed`, and gives how many leases it took.
  Task<int> claim_of(SiteId site, int limit, Duration lease, bool may_warm, Claimed& claimed);
  Task<> share_out(int limit, Duration lease, Claimed& claimed);
  Task<> probe_one(LeaseToken token, SourceIdentity source, std::vector<LeaseToken>& probed);

  Node& node_;
  Prober& prober_;
  std::map<SiteId, ClaimPolicy> policies_;
  ClaimPolicy warming_;  // render.warm_rate is for all sites together
  SiteTurns turns_;
  std::set<std::string> rules_seen_by_renders_;
};

// Whether probes act on what they find, so that a page can be tied to its sources.
bool watches_sources(const config::Settings& settings);

}  // namespace prerenderd
