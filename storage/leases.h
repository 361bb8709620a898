#pragma once

#include <optional>
#include <span>
#include <vector>

#include "scheduler/target/lease.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

struct ClaimRequest {
  int limit = 1;
  int routine_share = 0;  // places kept for overdue routine work
  int warm = 0;           // never-rendered targets that may be taken early, if places are left
  Duration lease{};
  bool awaited_only = false;
};

struct Claim {
  std::vector<Lease> leases;  // most urgent first
  int warm = 0;
  std::optional<Duration> next_due;
  bool more_to_warm = false;
};

Claim claim(Connection& connection, const ClaimRequest& request);

// Puts a random page with no failure first in line. Pages that always fail would make any outage look
// endless.
void offer_trial(Connection& connection);

// Each of these touches only leases that are still good, and gives those.
std::vector<Lease> find_leases(Connection& connection, std::span<const LeaseToken> tokens);
std::vector<Lease> renew_leases(Connection& connection, std::span<const LeaseToken> tokens, Duration lease);
// For leases whose source was just probed and whose render has not begun: they cover what was found.
void restart_leases(Connection& connection, std::span<const LeaseToken> tokens);
// Hands back leases that were not used, with no penalty.
// A `failure` of the renderer is shown as the page's last, and ends the wait of requests for it.
void release_leases(Connection& connection, std::span<const LeaseToken> tokens,
                    const std::optional<std::string>& failure = std::nullopt);
// Ends leases on pages that a route now excludes. They keep their snapshots until they are retired.
void set_aside(Connection& connection, std::span<const LeaseToken> tokens, Duration delay);

}  // namespace prerenderd::storage
