#pragma once

#include <set>
#include <unordered_map>

#include "storage/sightings.h"

// The part of store_results that concerns targets: their leases end, and they get their next due times.
namespace prerenderd::storage {

// A target under a good lease.
struct Held {
  std::int64_t secret = 0;
  WallTime leased_at{};
  int attempts = 0;
  bool routine = false;  // nothing but its interval brought this render
  bool tied = false;
  bool verified = false;
  bool probed_before = false;
  Duration age{};
  std::optional<Duration> since_detection;
  std::string last_failure;
};

struct Success {
  TargetId target{};
  std::int64_t routine_seconds = 0;
  std::int64_t route = 0;
  bool tied = false;
  bool gone = false;
  bool not_html = false;
  Sightings::Applied sources;
};

struct Failure {
  TargetId target{};
  Duration delay{};
  std::string reason;
};

std::unordered_map<TargetId, Held> lock_leases(Connection& connection,
                                               std::span<const Result* const> results);
void write_successes(Connection& connection, const std::vector<Success>& successes, StoredResults& stored);
void write_failures(Connection& connection, const std::vector<Failure>& failures);
void distrust(Connection& connection, const std::set<std::string>& routes);

}  // namespace prerenderd::storage
