#pragma once

#include "http/loop.h"
#include "scheduler/url/site.h"

namespace prerenderd {

// What serving needs from probing: after a canary trips, a page is probed before it is served.
class Confirmer {
 public:
  virtual ~Confirmer() = default;

  // Cheap enough for every request.
  virtual bool in_doubt(const UrlKey& key) const = 0;
  // Probes the page, within a few seconds, and records a change before it returns. Never throws.
  // False if the page could not be probed: its snapshot is then served as stale.
  virtual Task<bool> confirm(UrlKey key) = 0;
};

}  // namespace prerenderd
