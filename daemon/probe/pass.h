#pragma once

#include <optional>
#include <vector>

#include "daemon/probe/prober.h"

namespace prerenderd {

// The sources of one pass, a page at a time.
class Feed {
 public:
  virtual ~Feed() = default;
  // Nothing at the end.
  virtual Task<std::optional<std::vector<storage::DueSource>>> next(std::size_t limit) = 0;
  virtual ProbeOptions options_for(const storage::DueSource& source) = 0;
};

// Probes what the feed gives, within the share's rate and with a sliding set in flight. It never waits
// for a trigger. True if it reached the end and all is recorded; false if `go_on` gave false first.
Task<bool> run_pass(Node& node, Prober& prober, Feed& feed, Share share, std::function<bool()> go_on);

}  // namespace prerenderd
