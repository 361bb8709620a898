#pragma once

#include <optional>
#include <string>

#include "scheduler/render/capture.h"
#include "scheduler/url/site.h"

namespace prerenderd {

// Where a page's redirects lead, whether they come by HTTP or by script.
//
// Some sites send a first visitor away to get a cookie or to check a session, and then back. Stored as a
// redirect, that is a loop for a crawler. So a temporary redirect within the site is followed, and the
// render is then "away". If it comes back, the page is rendered. If it ends anywhere else, the result is the
// first redirect, as if nothing had been followed.
class Itinerary {
 public:
  enum class Verdict {
    follow,
    stop,    // the result is departure()
    circle,  // the page keeps coming back to itself
  };
  struct Hop {
    Capture redirect;
    bool within_site = false;
    bool sets_cookie = false;
  };

  Itinerary(const Site& site, std::string url) : site_(site), url_(std::move(url)) {}

  Verdict take(Hop hop);
  // The redirect that left the page, while the render is away.
  const std::optional<Capture>& departure() const { return departure_; }
  // A router brought it back, with no new document.
  void come_back() { departure_.reset(); }

 private:
  const Site& site_;
  std::string url_;
  std::optional<Capture> departure_;
  int returns_ = 0;
  int hops_ = 0;
};

}  // namespace prerenderd
