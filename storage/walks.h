#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <optional>
#include <string>

#include "scheduler/base/ids.h"
#include "scheduler/sitemap/reader.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Every write of a walk carries its number, and throws Error once a later walk has begun.
enum class WalkNumber : std::int64_t {};

// For each site, zero if a walk is due, as it is when `settings`, a hash, differs from the last walk's. A
// site is left out if it will have none until one is requested.
std::map<SiteId, Duration> times_until_walks(Connection& connection,
                                             const std::map<SiteId, std::int64_t>& settings);

// Schedules the next walk as if this one were to fail, so that a crash or an error repeats it.
WalkNumber begin_walk(Connection& connection, std::int64_t node_id, std::int64_t settings, Duration interval,
                      SiteId site = {});

SiteId site_of(Connection& connection, WalkNumber walk);

struct WalkCounts {
  std::size_t sitemaps = 0;
  std::size_t urls = 0;
  std::size_t skipped = 0;
  std::size_t created = 0;
  std::size_t created_soon = 0;
  std::size_t unlisted = 0;
};

// Adds to the counts that /v1/status shows. Call it last in each transaction of a walk: it is the fence.
void count_in_walk(Connection& connection, WalkNumber walk, const WalkCounts& more,
                   std::optional<std::size_t> sitemaps_left = std::nullopt);

struct WalkEnd {
  sitemap::Outcome outcome{};
  std::string message;
  std::string warning;
  Seconds took{};
  std::size_t recurring_bytes = 0;  // see sitemap::wait_after_walk
};

// Gives the time until the next walk.
std::optional<Duration> end_walk(Connection& connection, WalkNumber walk, const WalkEnd& end,
                                 Duration interval);
// For a walk that is cut short. The next one is due as after a failure.
void abandon_walk(Connection& connection, WalkNumber walk);

// Makes a walk due. One that is running does not count, since it may be past what changed.
void request_walk(Connection& connection);
void request_walk_of(Connection& connection, SiteId site);

// Sitemaps whose sudden loss of URLs is not believed yet.
int count_held_sitemaps(Connection& connection);

// `walk` in /v1/status. For all sites, the counts are sums, and the rest is of the walk that needs most
// attention.
nlohmann::json walk_status(Connection& connection, std::optional<SiteId> site = std::nullopt);

}  // namespace prerenderd::storage
