#include "scheduler/sitemap/entries.h"

#include <fmt/format.h>

#include "scheduler/base/ascii.h"
#include "scheduler/sitemap/limits.h"
#include "scheduler/sitemap/mender.h"
#include "scheduler/url/url.h"

namespace prerenderd::sitemap {
namespace {

bool is(const Element& element, std::string_view name) {
  return ascii::same_letters(element.name, name);
}

}  // namespace

void Entries::open(const Element& element) {
  if (++depth_ > kMaxElementDepth) {
    return findings_.stop(element.line, fmt::format("elements nest more than {} deep", kMaxElementDepth));
  }
  if (!element.base.empty()) {
    const std::string base = resolve_url(bases_.back().second, element.base).value_or("");
    bases_.emplace_back(depth_, base.size() > kMaxUrlBytes ? "" : base);
  }
  if (depth_ == 1) {
    open_root(element);
  } else if (entry_depth_ == 0) {
    open_entry(element);
  } else if (depth_ == entry_depth_ + 1) {
    open_field(element);
  } else {
    text({&kUnreadable, 1});
  }
}

void Entries::open_root(const Element& element) {
  root_ = fmt::format("{}{}{}", element.prefix, element.prefix.empty() ? "" : ":", element.name);
  if (is(element, "sitemapindex")) {
    kind_ = Kind::index;
  } else if (is(element, "rss") || is(element, "rdf")) {
    kind_ = Kind::rss;
  } else if (is(element, "feed")) {
    kind_ = Kind::atom;
  } else if (!is(element, "urlset")) {
    findings_.stop(element.line, "the root element is not urlset, sitemapindex, rss or feed");
  }
}

void Entries::open_entry(const Element& element) {
  const bool entry = kind_ == Kind::rss    ? is(element, "item")
                     : kind_ == Kind::atom ? is(element, "entry")
                                           : is(element, "url") || is(element, "sitemap");
  if (!entry) {
    if (is(element, "loc")) findings_.problem(element.line, "a <loc> stands outside any <url> or <sitemap>");
    return;
  }
  entry_depth_ = depth_;
  prefix_ = element.prefix;
  space_ = element.space;
  line_ = element.line;
  if (first_entry_line_ == 0) first_entry_line_ = line_;
  child_ = kind_ == Kind::index || is(element, "sitemap");
  location_.clear();
  fallback_.clear();
  lastmod_.clear();
  field_ = kind_ == Kind::urlset || kind_ == Kind::index ? &fallback_ : nullptr;
}

void Entries::open_field(const Element& element) {
  if (field_ == &fallback_) fallback_.clear();
  field_ = nullptr;
  // Extensions have a <loc> and a <link> of their own, for images, videos and translations.
  const bool own =
      element.space.empty() ? element.prefix.empty() || element.prefix == prefix_ : element.space == space_;
  if (!own) return;

  if (kind_ == Kind::atom) {
    if (is(element, "link") && location_.empty() && (element.rel.empty() || element.rel == "alternate")) {
      location_ = element.base.empty()
                      ? element.href
                      : resolve_url(bases_.back().second, element.href).value_or(element.href);
    }
    if (is(element, "updated")) field_ = &lastmod_;
  } else if (kind_ == Kind::rss) {
    if (is(element, "link") && location_.empty()) field_ = &location_;
    if (is(element, "guid")) field_ = &fallback_;
    if (is(element, "pubdate")) field_ = &lastmod_;
  } else if (is(element, "loc")) {
    findings_.add({location_, kNoLastmod, child_}, bases_.back().second, line_);  // if it has several
    line_ = element.line;
    field_ = &location_;
  } else if (is(element, "lastmod")) {
    field_ = &lastmod_;
  } else if (is(element, "url") || is(element, "sitemap")) {
    findings_.problem(element.line, "an entry starts inside another");
  }
  if (field_) field_->clear();
}

void Entries::text(std::string_view piece) {
  if (field_) field_->append(piece.substr(0, kMaxLocationText - field_->size()));
}

void Entries::close() {
  if (depth_ == entry_depth_) close_entry();
  if (depth_ <= entry_depth_ + 1) field_ = nullptr;
  if (bases_.back().first == depth_) bases_.pop_back();
  if (--depth_ == 0 && first_entry_line_ > 0 && findings_.count() == 0 &&
      findings_.reading().outcome == Outcome::complete) {
    findings_.problem(first_entry_line_, "no entry holds a URL");
  }
}

void Entries::close_entry() {
  entry_depth_ = 0;
  field_ = nullptr;
  const bool fall_back = ascii::trim(location_).empty() && normalize_url(fallback_);
  findings_.add({fall_back ? fallback_ : location_, parse_lastmod(lastmod_), child_}, bases_.back().second,
                line_);
}

}  // namespace prerenderd::sitemap
