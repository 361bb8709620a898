#pragma once

#include <map>

#include "daemon/serve/pages.h"
#include "scheduler/serve/budgets.h"

namespace prerenderd::serve {

// Asks for the renders that requests need, and waits for them. The target's row is what all nodes share.
class Renders {
 public:
  Renders(Node& node, TimedDatabase& database, Pages& pages);

  // Puts the page ahead of scheduled work, as a new target if need be and allowed.
  // True if the render can be expected within serve.wait.
  Task<bool> request(const UrlKey& key, const std::optional<storage::RenderState>& state);
  // Until the render ends or fails, the deadline, or the client's leaving. Gives the page as last seen.
  Task<Page> wait(const UrlKey& key, Device device, Found before, const http::Request& request,
                  Instant deadline);

  // Null means any target.
  void changed(const std::span<const TargetId>* targets);
  // Ends every wait.
  Task<> stop();

 private:
  // The requests of this node that wait for one page.
  struct Party {
    Page page;
    int requests = 0;
    bool over = false;
    Signal news;   // for the one task that reads the database
    Signal ended;  // for the requests
  };

  Task<bool> discover(const UrlKey& key);
  Task<> watch(UrlKey key, Device device, std::optional<storage::RenderState> before,
               std::shared_ptr<Party> party);
  Task<bool> await(TargetId target);

  Node& node_;
  TimedDatabase& database_;
  Pages& pages_;
  RenderPace pace_;
  DiscoveryBudget budget_;
  int unlisted_ = 0;     // as last counted, and those that this node has created since
  int discovering_ = 0;  // inserts in flight
  std::optional<Instant> counted_at_;
  std::map<PageId, std::shared_ptr<Party>> parties_;
  TaskGroup watchers_;
};

}  // namespace prerenderd::serve
