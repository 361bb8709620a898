#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/render/chromium/devtools.h"
#include "daemon/render/chromium/tab.h"
#include "daemon/render/chromium/visit.h"
#include "metrics/catalogue.h"
#include "scheduler/render/asset_cache.h"
#include "scheduler/render/blocking.h"
#include "scheduler/render/recording.h"

namespace prerenderd::chromium {

// Decides each hop of each request of a visit before it is sent: blocks it, answers it from the asset cache,
// or adds the site's headers. It reads the answers that are to be stored, cached or recorded.
class Interceptor {
 public:
  Interceptor(Tab& tab, Visit& visit, AssetCache& assets, metrics::Catalogue& metrics);

  // The event Fetch.requestPaused.
  void on_paused(const std::string& session, const Json& event);
  // The event Network.requestWillBeSent.
  void on_announced(const Json& event);

  // Whether a data answer is held back until it is whole.
  bool holds_answers() const { return !holding_.empty(); }
  // Adds those held since before this time to the visit's streams. True if there was one.
  bool give_up_on_streams(Clock::time_point time);

 private:
  struct Hop {
    std::string session;
    std::string id;
    std::string network_id;  // the same for each hop of a request
    bool in_frame = false;
    Resource resource = Resource::other;
    bool own = false;
    bool main_document = false;
    bool source = false;  // a data request or script whose answer is to be recorded
    bool asset = false;   // a script or a style sheet
    SeenRequest seen;
    std::string asset_key;  // empty unless it may be cached
    std::shared_ptr<const Asset> cached;
    Clock::time_point asked;
  };

  void on_request(Hop hop, const Json& request);
  void forward(Hop hop);
  bool admit_document(const Hop& hop, const Json& request);
  bool answer_blocked(const Hop& hop);
  bool withhold(const std::string& network_id, const SeenRequest& request);
  void release_preflights();
  void on_response(Hop hop, const Json& event);
  void on_document(Hop hop);
  void on_asset(Hop hop);
  void keep_asset(const Hop& hop, const Reuse& reuse, const Reply& reply);
  void record(Hop hop);

  void proceed(const Hop& hop);
  void refuse(const Hop& hop, std::string_view reason);
  void answer(const Hop& hop, std::string_view canned);
  void answer(const Hop& hop, const Asset& asset, Duration fresh_for);

  Tab& tab_;
  DevTools& devtools_;
  Visit& visit_;
  AssetCache& assets_;
  metrics::Catalogue& metrics_;
  std::map<std::string, Hop> awaiting_response_;
  struct Held {
    std::string endpoint;
    Clock::time_point since;
  };
  std::map<std::string, Held> holding_;
  // With RenderRequest::without, a preflight waits until it is known whether its request is withheld.
  std::vector<Hop> preflights_;
  std::map<std::string, bool> withheld_;  // by method and URL
  bool redirected_ = false;  // the next request for the document is a hop that was already judged
};

}  // namespace prerenderd::chromium
