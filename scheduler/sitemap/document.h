#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/base/time.h"
#include "scheduler/sitemap/inventory.h"
#include "scheduler/sitemap/page.h"
#include "scheduler/sitemap/trust.h"
#include "scheduler/url/site.h"

namespace prerenderd::sitemap {

struct Validators {
  std::string etag;
  std::string last_modified;

  bool empty() const { return etag.empty() && last_modified.empty(); }
};

// What is remembered of one sitemap between walks.
struct Document {
  std::string url;        // after redirects
  Validators validators;  // of a complete read only
  WallTime read_at{};
  std::int64_t keyed_by = 0;  // key_rules() at that read
  std::vector<std::string> children;
  std::size_t skipped = 0;
  std::vector<Page> pages;     // by id
  std::vector<Page> departed;  // by id: once here, and not unlisted yet
  std::size_t believed = 0;    // its size before they left
  std::optional<WallTime> held_since;
  Trust trust;
  bool from_robots = false;
  bool reached = false;  // in this walk
};
using Documents = std::map<std::string, Document, std::less<>>;

// A hash of the settings that decide which targets a URL list yields.
std::int64_t key_rules(const Site& site);

// The validators of an answer with these headers that can be relied on.
Validators validators_of(std::string_view etag, std::string_view last_modified, std::string_view date);

// Whether "not modified" would leave nothing to do. It says no once a day, as validators can be wrong.
bool may_ask_conditionally(const Document& document, Inventory& inventory, std::int64_t rules, WallTime now);

// Tells the inventory the `lastmod` values that the document gave before.
void recall_lastmods(const Document& document, Inventory& inventory);
// For a document that is not modified.
void mark_seen(const Document& document, Inventory& inventory);

}  // namespace prerenderd::sitemap
