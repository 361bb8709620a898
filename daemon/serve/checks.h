#pragma once

#include "daemon/probe/prober.h"
#include "daemon/serve/pages.h"

namespace prerenderd::serve {

// Probes made for a waiting request, when its page is likely to have changed. Requests for one page share a
// check, and checks share the probe of a source. A check that takes too long goes on without its requests.
class Checks {
 public:
  Checks(Node& node, Prober& prober, TimedDatabase& database, Pages& pages)
      : node_(node), prober_(prober), database_(database), pages_(pages), tasks_(node.loop) {}

  // The page as it stands after the check. Nothing if that could not be made in time. Never throws.
  Task<std::optional<Found>> check(UrlKey key, Device device);

  Task<> join() { return tasks_.join(); }

 private:
  struct Check {
    std::optional<Found> found;
    Signal ended;
  };

  Task<> run(UrlKey key, Device device, std::shared_ptr<Check> check);
  Task<bool> probe_all(std::vector<SourceId> sources, Duration patience);
  Task<> probe(storage::DueSource source, Duration patience, std::shared_ptr<std::optional<bool>> answered);

  Node& node_;
  Prober& prober_;
  TimedDatabase& database_;
  Pages& pages_;
  std::map<PageId, std::shared_ptr<Check>> checks_;
  std::map<SourceId, std::shared_ptr<std::optional<bool>>> probes_;
  Signal probe_ended_;
  TaskGroup tasks_;
};

}  // namespace prerenderd::serve
