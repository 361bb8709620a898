#pragma once

#include <span>

#include "scheduler/url/site.h"
#include "storage/postgres/connection.h"

// Requests to render targets sooner. Announce Topic::render after the commit.
namespace prerenderd::storage {

enum class Urgency {
  stale,    // served past its interval: among the changed pages
  awaited,  // a request waits: ahead of all else
};

// Leaves alone a target that is backing off after a failure, or whose running lease will do.
void make_due(Connection& connection, std::span<const TargetId> targets, Urgency urgency);

// Creates the targets if need be. Each gets a render that begins after this call.
void refresh_targets(Connection& connection, std::span<const UrlKey> keys);

}  // namespace prerenderd::storage
