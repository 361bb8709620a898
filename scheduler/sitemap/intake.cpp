#include "scheduler/sitemap/intake.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <numeric>

#include "scheduler/sitemap/limits.h"
#include "scheduler/url/url.h"

namespace prerenderd::sitemap {
namespace {

std::string_view scheme_of(std::string_view origin) {
  return origin.substr(0, origin.find(':'));
}

std::string_view host_of(std::string_view origin) {
  return origin.substr(scheme_of(origin).size() + 3);
}

std::string_view without_www(std::string_view host) {
  return host.substr(host.starts_with("www.") ? 4 : 0);
}

std::string likely_cause(std::string_view listed, const Site& site) {
  for (const std::string& own : site.origins) {
    if (without_www(host_of(own)) != without_www(host_of(listed))) continue;
    const char* const difference = host_of(own) == host_of(listed)       ? "http against https"
                                   : scheme_of(own) == scheme_of(listed) ? "www"
                                                                         : "www, and http against https";
    return fmt::format("which differs from {} only by {}", own, difference);
  }
  return "which is another host or port";
}

}  // namespace

void Intake::add(const Location& location) {
  if (location.child) {
    children_bytes_ += location.url.size();
    if (children_.size() == kMaxDocuments || children_bytes_ > kMaxDocumentUrlBytes) {
      overflowed_ = true;
    } else {
      children_.emplace_back(location.url);
    }
    return;
  }

  ++locations_;
  auto keyed = site_.key(location.url);
  if (const auto* refusal = std::get_if<KeyRefusal>(&keyed)) {
    ++skipped_.at(static_cast<std::size_t>(*refusal));
    if (*refusal != KeyRefusal::foreign_origin) return;
    const std::string normal = normalize_url(location.url).value_or("");
    if (foreign_lead_ == 0) foreign_origin_ = origin_of(normal);
    foreign_lead_ = origin_of(normal) == foreign_origin_ ? foreign_lead_ + 1 : foreign_lead_ - 1;
    return;
  }

  auto& key = std::get<UrlKey>(keyed);
  if (inventory_.size() >= kMaxPages && !inventory_.find(key.id)) {
    overflowed_ = true;
    return;
  }
  pages_.push_back({key.id, location.lastmod});
  Inventory::Entry& entry = inventory_[key.id];
  if (std::exchange(entry.seen, true) || entry.standing == Standing::listed) return;
  const Route* const route = site_.route(key.url);
  listings_.push_back({pages_.back(), std::move(key.url), entry.standing,
                       route ? route->interval.value_or(default_interval_) : default_interval_});
}

std::string Intake::foreign_warning() const {
  const std::size_t foreign = skipped_.at(static_cast<std::size_t>(KeyRefusal::foreign_origin));
  if (foreign * 2 <= locations_) return "";
  return fmt::format(
      "{} of {} URLs are outside site.origins and are skipped. They are on {}, {}. Correct the sitemap or "
      "site.origins.",
      foreign, locations_, foreign_origin_, likely_cause(foreign_origin_, site_));
}

// Two sitemaps may disagree about a page for good, so a page new to this one must be later than in any.
Lastmod Intake::earlier_lastmod(const Page& page, const Page* in_this_document) {
  if (in_this_document) return in_this_document->lastmod;
  return std::min(inventory_[page.id].lastmod, page.lastmod);
}

Changes Intake::update(Document& document, Validators validators, WallTime now) {
  // Of a page that is listed twice, the later `lastmod` counts.
  std::ranges::sort(pages_, [](const Page& a, const Page& b) {
    return a.id != b.id ? a.id < b.id : a.lastmod > b.lastmod;
  });
  pages_.erase(std::ranges::unique(pages_, {}, &Page::id).begin(), pages_.end());
  pages_.shrink_to_fit();

  std::vector<Page> before;
  std::ranges::merge(document.pages, document.departed, std::back_inserter(before), {}, &Page::id, &Page::id);

  Changes changes;
  std::vector<std::pair<Page*, Lastmod>> undo;
  std::size_t compared = 0;
  auto old = before.begin();
  for (Page& page : pages_) {
    while (old != before.end() && old->id < page.id) ++old;
    if (page.lastmod == kNoLastmod) continue;
    const Lastmod earlier =
        earlier_lastmod(page, old != before.end() && old->id == page.id ? &*old : nullptr);
    if (earlier == kNoLastmod) continue;
    ++compared;
    if (earlier == page.lastmod) continue;
    changes.moved.push_back(page);
    undo.emplace_back(&page, earlier);
  }

  changes.hints = judge_moves(document.trust, changes.moved, compared, now);
  if (changes.hints == Hints::sample) {
    // Forgetting the move and the validators makes the next walk find it again.
    for (const auto& [page, earlier] : undo) page->lastmod = earlier;
    validators = {};
  }

  changes.pages_differ = pages_ != document.pages;
  document.departed.clear();
  std::ranges::set_difference(before, pages_, std::back_inserter(document.departed), {}, &Page::id,
                              &Page::id);
  document.believed = std::max(document.believed, document.pages.size());
  document.pages = std::move(pages_);
  document.children = std::move(children_);
  document.skipped = std::accumulate(skipped_.begin(), skipped_.end(), std::size_t{0});
  document.validators = std::move(validators);
  document.read_at = now;
  document.keyed_by = key_rules(site_);
  return changes;
}

}  // namespace prerenderd::sitemap
