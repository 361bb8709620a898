#pragma once

#include "scheduler/url/site.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Rows of `sites`, and what is shared fairly among them.

struct NamedSite {
  SiteId id{};
  std::string name;
};

// Inserts those that are missing, each with a walk that is due.
void register_sites(Connection& connection, std::span<const NamedSite> sites);

// The hash that note_homes() last stored.
std::int64_t read_homes(Connection& connection);

// Gives some targets, from the id `from` on, the site that has their origin now. Gives where to go on, or
// nothing at the end.
std::optional<TargetId> rehome_targets(Connection& connection, const std::map<std::string, SiteId>& homes,
                                       TargetId from);

// Once every target is at home. Any other site than these counts as removed from now on.
void note_homes(Connection& connection, std::int64_t hash, std::span<const SiteId> sites);

// Deletes some of what sites that were removed longer ago than `kept` have left. False once nothing is left.
bool purge_removed_sites(Connection& connection, Duration kept);

struct SiteWork {
  SiteId site{};
  std::optional<double> top_priority;  // among its due targets, if it has any
  std::optional<Duration> next_due;
  bool can_warm = false;
};

std::vector<SiteWork> find_site_work(Connection& connection, std::span<const SiteId> sites);

}  // namespace prerenderd::storage
