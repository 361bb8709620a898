#pragma once

#include "scheduler/url/site.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Targets that are found by links.

// What a walk found out about a site.
struct LinkRules {
  std::optional<bool> has_sitemap;
  std::vector<std::string> robots;
};

LinkRules load_link_rules(Connection& connection, SiteId site);
void save_link_rules(Connection& connection, SiteId site, const LinkRules& rules);

// Makes targets of the pages that `from` links to, or of home pages if there is no `from`. Gives how many are
// new. Links count only on a page that is listed, or was itself reached by links within the depth.
std::size_t add_links(Connection& connection, SiteId site, std::optional<TargetId> from,
                      std::span<const UrlKey> pages);

}  // namespace prerenderd::storage
