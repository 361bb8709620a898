#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/settings.h"
#include "daemon/render/renderer.h"
#include "http/loop.h"
#include "scheduler/render/capture.h"
#include "scheduler/render/recording.h"
#include "scheduler/render/traffic.h"

namespace prerenderd::chromium {

// One page on one device: what the parts that watch it share.
struct Visit {
  const config::Settings& settings;
  const RenderRequest& request;
  Device device;
  Clock::time_point deadline;
  // Endpoints whose answers did not end in an earlier try, and so are not held back to be recorded.
  std::set<std::string>& streams;

  std::vector<std::string> origins = settings.probed_origins();
  Clock::time_point began = Clock::now();
  Traffic traffic{began};
  Recording recording;
  std::string main_frame;
  std::set<std::string> subframes;
  std::map<std::string, std::string>
      channels;                            // WebSockets and event streams, as Render::unwatched names them
  std::optional<SeenRequest> last_answer;  // to a request for the main document
  std::string document_request;
  std::optional<Capture> document;  // the status and headers of the page's own answer

  // The first of these to be set ends the visit.
  std::optional<Capture> capture;
  std::optional<RenderFailure> failure;
  std::string data_gone;
  Signal changed;

  bool over() const { return capture || failure; }
  void finish(Capture result);
  void fail(RenderFailure::Kind kind, std::string reason);
  // The page left for `location`, by a script or a refresh.
  void leave_for(std::string_view location);
  // Hands over the outcome, and what the page was made from.
  void add_to(Render& render);
  bool is_own(std::string_view normalised_url) const;
};

}  // namespace prerenderd::chromium
