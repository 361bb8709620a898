#pragma once

#include "scheduler/base/ids.h"
#include "storage/postgres/connection.h"

// A removed page has no snapshot and is given none, and a request that finds no snapshot looks for a removal.
// So removals cost hits nothing.
namespace prerenderd::storage {

inline constexpr int kMaxRemovedPrefixes = 1000;

struct Removed {
  std::int64_t id = 0;
  std::size_t pages = 0;
};

// Removing the same again gives the same id. Nothing if there are too many prefixes.
std::optional<Removed> remove_pages(Connection& connection, const std::string& prefix, bool exact);
// Its pages are rendered again. False if there is no such removal.
bool undo_removal(Connection& connection, std::int64_t id);
std::optional<std::int64_t> removal_of(Connection& connection, std::string_view url);

// Deletes what is stored of removed targets, and takes them off the schedule. They stay, as targets with no
// HTML, so that walks do not create them again. Call it in a transaction.
void shelve(Connection& connection, std::span<const TargetId> targets);

}  // namespace prerenderd::storage
