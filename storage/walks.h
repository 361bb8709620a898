#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "scheduler/sitemap/reader.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Every write of a walk carries its number, and throws Error once a later walk has begun.
enum class WalkNumber : std::int64_t {};

// Zero if a walk is due, as it is when `settings`, a hash, differs from the last walk's.
// Nothing if there will be none until one is requested.
std::optional<Duration> time_until_walk(Connection& connection, std::int64_t settings);

// Schedules the next walk as if this one were to fail, so that a crash or an error repeats it.
WalkNumber begin_walk(Connection& connection, std::int64_t node_id, std::int64_t settings, Duration interval);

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

// `walk` in /v1/status.
nlohmann::json walk_status(Connection& connection);

}  // namespace prerenderd::storage
