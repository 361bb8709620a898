#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/sitemap/document.h"
#include "scheduler/sitemap/first_render.h"
#include "scheduler/sitemap/reader.h"

namespace prerenderd::sitemap {

// What one read found about pages that were known.
struct Changes {
  std::vector<Page> moved;  // by id, with the new `lastmod`
  Hints hints = Hints::follow;
  bool pages_differ = false;
};

// Turns the locations of one read into new listings, and into the document's next state.
class Intake {
 public:
  Intake(const Site& site, Duration default_interval, Inventory& inventory)
      : site_(site), default_interval_(default_interval), inventory_(inventory) {}

  void add(const Location& location);

  std::size_t listings() const { return listings_.size(); }
  std::vector<Listing> take_listings() { return std::exchange(listings_, {}); }
  // By KeyRefusal.
  const std::array<std::size_t, 4>& skipped() const { return skipped_; }
  // Pages or children past the limits of a walk were left out.
  bool overflowed() const { return overflowed_; }
  // If most URLs are on other origins: says so, with the likely cause.
  std::string foreign_warning() const;

  // Call once, after the last location. `validators` must be empty unless the read was complete.
  Changes update(Document& document, Validators validators, WallTime now);

 private:
  Lastmod earlier_lastmod(const Page& page, const Page* in_this_document);

  const Site& site_;
  Duration default_interval_;
  Inventory& inventory_;
  std::vector<Page> pages_;
  std::vector<Listing> listings_;
  std::vector<std::string> children_;
  std::size_t children_bytes_ = 0;
  std::array<std::size_t, 4> skipped_{};
  std::size_t locations_ = 0;
  std::string foreign_origin_;  // the most frequent, if one has a majority
  std::size_t foreign_lead_ = 0;
  bool overflowed_ = false;
};

}  // namespace prerenderd::sitemap
