#pragma once

#include <span>

#include "scheduler/sitemap/first_render.h"
#include "scheduler/sitemap/inventory.h"
#include "storage/walks.h"

// What a walk reads from and writes to `targets`.
namespace prerenderd::storage {

sitemap::Inventory take_inventory(Connection& connection, SiteId site = {});

// What is left of `cap` for the fast path, given what took it within the last `window`.
std::size_t fast_path_allowance(Connection& connection, std::size_t cap, Duration window, SiteId site = {});

// Creates the targets, or lists those that exist. Sorts `listings`. Gives `created` and `created_soon`.
WalkCounts list_targets(Connection& connection, WalkNumber walk, std::span<sitemap::Listing> listings);

// Unlists the targets, each due for one more check within `span`. Gives how many were listed.
std::size_t unlist_targets(Connection& connection, WalkNumber walk, std::span<const TargetId> targets,
                           Duration span);

// Stores the moved `lastmod` values and passes the hints on, each once. Gives how many were new.
std::size_t follow_hints(Connection& connection, WalkNumber walk, std::span<const sitemap::Page> moved);

}  // namespace prerenderd::storage
