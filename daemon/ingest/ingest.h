#pragma once

#include <memory>

#include "daemon/node/node.h"
#include "daemon/node/role.h"

namespace prerenderd {

// Walks the sitemaps whenever a walk is due and this node holds the role.
std::unique_ptr<Role> make_ingest(Node& node);

}  // namespace prerenderd
