#pragma once

#include "daemon/node/node.h"

namespace prerenderd {

// Audits a few of the pages whose snapshot was written lately. False if there were none, or if their bodies
// cannot be read now. Throws what the database does.
Task<bool> audit_some(Node& node);

}  // namespace prerenderd
