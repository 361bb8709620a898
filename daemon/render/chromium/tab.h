#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/render/chromium/address_guard.h"
#include "daemon/render/chromium/browser.h"
#include "daemon/render/chromium/visit.h"

namespace prerenderd::chromium {

// A browser context with one page, which takes visit after visit to one origin as one device. Its process
// keeps the site's scripts and their compiled code, and that is most of what a render costs.
//
// A tab draws no frames until a page of its origin turns out to need one, for an observer or an animation.
// That page starts again in a tab that draws, as do the origin's later pages in the same browser.
//
//   open -> begin -> end -> wipe -> begin -> ... -> close
//
// Nothing else may pass from one visit to the next. wipe() first leaves the page, since its last handlers
// can still write, and then clears the origin's storage, the window's name and the history. Cookies go
// last, in begin(). Between visits the tab has no network. Whatever could keep state where that does not
// reach, such as a worker or another origin's frame, spoils the tab, and it is closed instead.
class Tab {
 public:
  using OnEvent =
      std::function<void(const std::string& session, const std::string& method, const Json& event)>;

  // Visits may share a tab if this is the same for them.
  static std::string purpose_of(const Visit& visit);

  Tab(std::shared_ptr<Browser> browser, std::unique_ptr<AddressGuard> guard, const Visit& first);
  Tab(const Tab&) = delete;
  ~Tab();

  // Opens it if it is new. False if the visit has failed.
  Task<bool> begin(Visit& visit, OnEvent on_event);
  // No event and no reply reaches the visit afterwards.
  void end();
  Task<> wipe();
  Task<> close();

  void spoil() { spoiled_ = true; }
  bool reusable() const;
  // Whether it had a visit before this one.
  bool warm() const { return visits_ > 1; }
  // Notes a request, and says whether an earlier visit may have left its answer in the browser's HTTP cache.
  bool asked_before(const std::string& url);
  // Until its last page was ready.
  int looks_needed() const { return looks_needed_; }
  void note_looks_needed(int looks) { looks_needed_ = looks; }

  const std::string& purpose() const { return purpose_; }
  const std::string& page() const { return page_; }
  const std::shared_ptr<Browser>& browser() const { return browser_; }
  const AddressGuard& guard() const { return *guard_; }

 private:
  struct Call {
    std::string_view method;
    Json params;
  };
  using Calls = std::vector<Call>;

  Task<> open(Visit& visit);
  Task<std::string> ask_browser(Visit& visit, std::string_view method, Json params, std::string field);
  void watch_session(const std::string& session);
  void listen(const std::string& session);
  void on_event(const std::string& session, const std::string& method, const Json& event);
  void on_frame_committed(const Json& frame);
  // Sends them to the page together, and waits for every answer. Gives the first error, or "".
  Task<std::string> call(Calls calls, Clock::time_point deadline);

  std::shared_ptr<Browser> browser_;
  DevTools& devtools_;
  std::unique_ptr<AddressGuard> guard_;
  std::string purpose_;
  std::string origin_;
  Json identity_;
  std::string context_;
  std::string target_;
  std::string page_;
  std::vector<std::string> sessions_;

  OnEvent on_event_;  // set during a visit
  int visits_ = 0;
  int looks_needed_ = 0;
  bool spoiled_ = false;
  bool closed_ = false;
  bool blank_ = true;
  std::set<std::string> requests_in_flight_;
  std::unordered_map<std::size_t, int> first_asked_;  // the visit, by a hash of the URL
  Signal changed_;
};

}  // namespace prerenderd::chromium
