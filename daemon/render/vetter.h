#pragma once

#include <map>
#include <set>
#include <string>

#include "daemon/probe/prober.h"
#include "scheduler/source/sighting.h"

namespace prerenderd {

// Repeats learned requests on the side share: to see that one works without its credentials, and to see
// which fields of a URL shape differ each time.
class Vetter {
 public:
  Vetter(Node& node, Prober& prober) : node_(node), prober_(prober), tasks_(node.loop) {}

  // Removes the sources that a probe could not stand in for.
  Task<> vet(PageSources& sources);
  Task<> join() { return tasks_.join(); }

 private:
  // The answer that a replay last confirmed, apart from the fields that differ each time.
  struct Vetted {
    FieldNames unstable;
    std::int64_t fingerprint = 0;
  };

  Task<std::optional<Probe>> replay(SourceIdentity source, Duration patience);
  Task<bool> works_without_credentials(Sighting& sighting);
  Task<> look_for_noise(Sighting sighting);

  Node& node_;
  Prober& prober_;
  std::map<SourceId, Vetted> vetted_;
  std::map<std::string, bool> shape_works_;
  std::set<std::string> shapes_looked_at_;
  TaskGroup tasks_;
};

}  // namespace prerenderd
