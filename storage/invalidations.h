#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Every lookup reads them all, so their number is bounded.
inline constexpr int kMaxInvalidations = 1000;

// The new row's id, or nothing if kMaxInvalidations are still in force.
std::optional<std::int64_t> invalidate(Connection& connection, const std::string& prefix, bool withhold);
// False if there is no such invalidation.
bool undo_invalidation(Connection& connection, std::int64_t id);

// So many pages of each invalidation go ahead of the backlog.
inline constexpr int kPagesAhead = 1000;

enum class Fed { nothing, some, pages_ahead };
// Hands some more of an invalidation's targets to the trigger backlog. Past the first ones it waits until
// that is short, so that an invalidation of millions never writes them all at once.
Fed feed_invalidations(Connection& connection);

// Deletes those that no longer outdate any target.
void forget_invalidations(Connection& connection);

}  // namespace prerenderd::storage
