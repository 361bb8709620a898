#pragma once

#include <nlohmann/json_fwd.hpp>

#include "scheduler/url/site.h"
#include "storage/postgres/connection.h"

// What crawlers asked for, and what they got.
namespace prerenderd::storage {

struct Crawl {
  UrlKey key;
  WallTime at{};
  std::string_view crawler;  // both of these name constants
  std::string_view answer;
  int status = 0;
  int requests = 1;
  SiteId site{};

  void merge(const Crawl& later) { requests += later.requests; }
};

// Gives, for each change that these crawls are the first to fetch, how long that took.
std::vector<Duration> add_crawls(Connection& connection, std::span<const Crawl> crawls);

struct CrawlFilter {
  std::optional<SiteId> site;
  std::optional<TargetId> target;
  std::string crawler;
  std::optional<std::int64_t> after;
  int limit = 0;
};

// `crawls`, newest first, and `next`, which is null at the end.
nlohmann::json list_crawls(Connection& connection, const CrawlFilter& filter);
// Requests by crawler and day, the most requested pages, and those among them that no sitemap lists.
nlohmann::json crawler_report(Connection& connection, std::optional<SiteId> site, const std::string& crawler);

// Keeps the log within its age and size. True if there may be more to delete.
bool prune_crawls(Connection& connection);

}  // namespace prerenderd::storage
