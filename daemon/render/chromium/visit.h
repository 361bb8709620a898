#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/settings.h"
#include "daemon/render/chromium/starts.h"
#include "daemon/render/renderer.h"
#include "http/loop.h"
#include "scheduler/render/capture.h"
#include "scheduler/render/itinerary.h"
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
  Itinerary itinerary{settings.site, request.url};
  bool with_frames = false;  // its tab draws frames, or that of the next try must
  Starts::Turn turn;         // until its first document is parsed
  std::string main_frame;
  std::set<std::string> subframes;
  std::map<std::string, std::string>
      channels;  // WebSockets and event streams, as Render::unwatched names them

  // Of the document that is loading or shown.
  int loads = 0;
  std::string document_request;
  std::optional<Capture> document;  // the status and headers of its answer
  bool parsed = false;
  bool refreshes_at_once = false;
  Clock::time_point leaving_until;  // it has asked for another document, whose request is still to come
  Traffic traffic{began};

  // What the result is made from.
  struct Inputs {
    std::optional<SeenRequest> document;
    Recording recording;
  };
  Inputs inputs;
  Inputs inputs_of_departure;

  // The first of these to be set ends the visit.
  std::optional<Capture> capture;
  std::optional<RenderFailure> failure;
  std::string data_gone;
  bool try_again = false;  // the failure would not repeat in another try

  Signal changed;
  int stirs = 0;

  // Something happened that makes the page worth another look.
  void stir();
  bool over() const { return capture || failure; }
  bool away() const { return itinerary.departure().has_value(); }
  // While the visit is away, both end it with the redirect that left the page.
  void finish(Capture result);
  void fail(RenderFailure::Kind kind, std::string reason);
  // True if the redirect is to be followed. If not, it has ended the visit.
  bool redirect(Capture result, bool sets_cookie);
  // The redirect that a script or a refresh makes by leaving. If it is not one to store, the visit has
  // failed.
  std::optional<Capture> departure_for(std::string_view location);
  void begin_load();
  // Hands over the outcome, and what the page was made from.
  void add_to(Render& render);
  bool is_own(std::string_view normalised_url) const;
};

}  // namespace prerenderd::chromium
