#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/render/chromium/devtools.h"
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
  Interceptor(DevTools& devtools, Visit& visit, AssetCache& assets, metrics::Catalogue& metrics);

  // The event Fetch.requestPaused.
  void on_paused(const std::string& session, const Json& event);

  // When the oldest data answer began that is held back until it is whole.
  std::optional<Clock::time_point> holding_since() const;
  // At the end of the visit: tells the render what failed, or is still waiting.
  void report_unanswered();

 private:
  struct Hop {
    std::string session;
    std::string id;
    Resource resource = Resource::other;
    bool own = false;
    bool main_document = false;
    bool source = false;  // a data request or script whose answer is to be recorded
    SeenRequest seen;
    std::string asset_key;  // empty unless it may be cached
    std::shared_ptr<const Asset> cached;
    Clock::time_point asked;
  };

  void on_request(Hop hop, const Json& request);
  bool admit_document(const Hop& hop, const Json& request);
  bool answer_blocked(const Hop& hop);
  void on_response(Hop hop, const Json& event);
  void on_document(Hop hop);
  void on_asset(Hop hop);
  void keep_asset(Hop hop, const Reuse& reuse, const Reply& reply);
  void record(Hop hop);

  void proceed(const Hop& hop);
  void refuse(const Hop& hop, std::string_view reason);
  void answer(const Hop& hop, std::string_view canned);

  DevTools& devtools_;
  Visit& visit_;
  AssetCache& assets_;
  metrics::Catalogue& metrics_;
  std::map<std::string, Hop> awaiting_response_;
  std::map<std::string, Clock::time_point> holding_;
  Unanswered unanswered_;
  int document_loads_ = 0;
};

}  // namespace prerenderd::chromium
