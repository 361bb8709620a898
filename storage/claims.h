#pragma once

#include <optional>
#include <span>
#include <vector>

#include "scheduler/target/lease.h"
#include "scheduler/url/site.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Leases, and what makes targets due for one.

struct ClaimRequest {
  int limit = 1;
  int routine_share = 0;  // places kept for overdue routine work
  int warm = 0;           // never-rendered targets that may be taken early, if places are left
  Duration lease{};
  double least_priority = priority::kRoutine;
  SiteId site{};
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
void offer_trial(Connection& connection, SiteId site);

// Each of these touches only leases that are still good, and gives those.
std::vector<Lease> find_leases(Connection& connection, std::span<const LeaseToken> tokens);
// With `Locked::skip` it waits for no row, and leaves out those that another transaction holds.
enum class Locked { wait, skip };
std::vector<Lease> renew_leases(Connection& connection, std::span<const LeaseToken> tokens, Duration lease,
                                Locked locked = Locked::wait);
// For leases whose source was just probed and whose render has not begun: they cover what was found.
void restart_leases(Connection& connection, std::span<const LeaseToken> tokens);
// Hands back leases that were not used, with no penalty.
// A `failure` of the renderer is shown as the page's last, and ends the wait of requests for it.
void release_leases(Connection& connection, std::span<const LeaseToken> tokens,
                    const std::optional<std::string>& failure = std::nullopt);
// Ends leases on pages that a route now excludes. They keep their snapshots until they are retired.
void set_aside(Connection& connection, std::span<const LeaseToken> tokens, Duration delay);

// Requests to render targets sooner. Announce Topic::render after the commit.

enum class Urgency {
  stale,    // served past its interval: among the changed pages
  awaited,  // a request waits: ahead of all else
};

// Leaves alone a target that is backing off after a failure, or whose running lease will do.
void make_due(Connection& connection, std::span<const TargetId> targets, Urgency urgency);

// Creates the targets if need be. Each gets a render that begins after this call.
void refresh_targets(Connection& connection, std::span<const UrlKey> keys);

// Renders one page of the source, which brings new credentials.
void render_a_page_of(Connection& connection, SourceId source);

// The origin asked for a pause, so no node claims before it has passed.
void pause_claims(Connection& connection, SiteId site, Duration pause);

}  // namespace prerenderd::storage
