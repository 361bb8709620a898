#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/render/chromium/address_guard.h"
#include "daemon/render/chromium/browser.h"
#include "daemon/render/chromium/interceptor.h"
#include "daemon/render/chromium/visit.h"
#include "scheduler/render/readiness.h"

namespace prerenderd::chromium {

// Carries out one visit in a browser context of its own.
class Tab {
 public:
  // Sets `context` once there is one, for the caller to dispose of however the visit ends.
  Tab(Browser& browser, Visit& visit, const AddressGuard& guard, AssetCache& assets,
      metrics::Catalogue& metrics, std::string& context);
  Tab(const Tab&) = delete;
  ~Tab();

  // Returns when the visit is over.
  Task<> run();
  // True if it gave up because recording held back an answer that does not end.
  bool met_stream() const { return met_stream_; }

 private:
  Task<bool> open();
  Task<std::string> ask_browser(std::string_view method, Json params, std::string field);
  void watch_session(const std::string& session);
  void navigate();
  void on_event(const std::string& session, const std::string& method, const Json& event);

  Task<std::optional<PageState>> wait_until_ready();
  Task<> capture(PageState page);
  // Nothing if the visit ended or the page was replaced first.
  Task<std::optional<Json>> evaluate(std::string expression, Clock::time_point deadline);
  Task<> pause_until(Clock::time_point time);

  Browser& browser_;
  DevTools& devtools_;
  Visit& visit_;
  const AddressGuard& guard_;
  Interceptor interceptor_;
  std::string& context_;
  std::string page_;
  std::vector<std::string> sessions_;
  bool parsed_ = false;
  bool met_stream_ = false;
};

}  // namespace prerenderd::chromium
