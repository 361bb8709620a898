#pragma once

#include <nlohmann/json_fwd.hpp>

#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Makes a walk due. One that is running does not count, since it may be past what changed.
void request_walk(Connection& connection);

// `walk` in /v1/status.
nlohmann::json walk_status(Connection& connection);

}  // namespace prerenderd::storage
