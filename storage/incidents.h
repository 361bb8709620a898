#pragma once

#include "storage/snapshots.h"

namespace prerenderd::storage {

// Rows of `suspicions`, `incidents` and `acceptances`.

void load_suspicions(Connection& connection, const Param& ids, Pages& pages);
void save_suspicions(Connection& connection, std::span<const PageWrite> writes);

// What holds for every result of a transaction.
struct SiteRows {
  std::vector<Incident> incidents;  // those that have not ended
  std::vector<Acceptance> acceptances;
  std::set<RouteId> distrusted_routes;
};

SiteRows load_site_rows(Connection& connection);

// The good pages with the lowest ids, from the route first. One more than kWitnesses, since a page is no
// witness to itself.
std::vector<Witness> load_witnesses(Connection& connection, SiteId site, RouteId route);

// Makes witnesses due ahead of all scheduled work.
void summon(Connection& connection, std::span<const TargetId> witnesses);

void begin_incident(Connection& connection, const Incident& incident);
// Its pages are released for another render.
void end_incident(Connection& connection, IncidentId incident);
void save_acceptance(Connection& connection, const Acceptance& acceptance);

// Ends the incidents whose sentinels have all been deleted, and gives their number.
std::size_t end_deserted_incidents(Connection& connection);

// Believes what is held under the prefix, as each page is rendered again. Gives the number of pages.
std::size_t accept_held(Connection& connection, const std::string& prefix);

}  // namespace prerenderd::storage
