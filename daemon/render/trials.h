#pragma once

#include "daemon/probe/prober.h"
#include "daemon/render/renderer.h"
#include "scheduler/source/trial_book.h"
#include "scheduler/target/snapshot.h"

namespace prerenderd {

// Renders that are never stored, to learn what one render cannot show: whether a page needs a request that
// cannot simply be probed, and what an app shows for an address that it does not know. Each is made once, by
// the first result that needs it. What they find is kept in memory, and costs little to find again.
class Trials {
 public:
  Trials(Node& node, Prober& prober, Renderer& renderer)
      : node_(node), prober_(prober), renderer_(renderer), tasks_(node.loop) {}

  std::shared_ptr<const Findings> findings() { return book_.findings(wall_now()); }
  std::shared_ptr<const NotFoundPage> not_found_page(const std::string& url) const;

  // Starts the trials that a render calls for, and waits a few seconds for them. `captured` is its first
  // capture.
  Task<> hold_for(const std::string& url, const Capture& captured, const Inputs& inputs);

  Task<> join() { return tasks_.join(); }

 private:
  struct App {
    std::shared_ptr<const NotFoundPage> not_found;
    std::set<std::int64_t> deploys;  // those that it was learned for
    Instant not_before{};
    bool learning = false;
  };

  Task<Render> render(std::string url, Device device, std::optional<ShapeId> without = std::nullopt);
  Task<> learn_app(std::string origin, std::int64_t deploy);
  Task<> answer(std::string url, Capture captured, Question question);
  Task<bool> works_as_get(Input get);

  Node& node_;
  Prober& prober_;
  Renderer& renderer_;
  TrialBook book_;
  std::set<std::int64_t> open_;
  std::map<std::string, App> apps_;  // by origin
  Signal progress_;
  TaskGroup tasks_;
};

}  // namespace prerenderd
