#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>

#include "scheduler/url/site.h"
#include "storage/postgres/connection.h"

// What operators read. Times are RFC 3339 in UTC.
namespace prerenderd::storage {

// Counts of the whole cluster. Counting reads every target, so a stored count is reused if it is younger
// than `max_age` or than fifty times what it cost, or if it cost more than `patience`.
nlohmann::json take_census(Connection& connection, Duration max_age, Duration patience = 24h);
// One site's part of a census.
nlohmann::json census_of_site(const nlohmann::json& census, SiteId site);
// One census a minute, oldest first.
nlohmann::json census_history(Connection& connection);

// Nodes, the pass, invalidations, and recent changes and failures.
nlohmann::json cluster_report(Connection& connection, std::optional<SiteId> site = std::nullopt);

// Null if there is no such target.
nlohmann::json target_report(Connection& connection, const UrlKey& key);

}  // namespace prerenderd::storage
