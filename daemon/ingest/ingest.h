#pragma once

#include <memory>

#include "daemon/node/node.h"
#include "daemon/node/role.h"

namespace prerenderd {

// Walks a site's sitemaps whenever its walk is due and this node holds the role, and keeps each target with
// the site that has its origin.
std::unique_ptr<Role> make_ingest(Node& node);

}  // namespace prerenderd
