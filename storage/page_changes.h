#pragma once

#include <span>

#include "scheduler/base/ids.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Call inside every transaction that changes what a request for these targets should get.
void log_page_changes(Connection& connection, std::span<const TargetId> targets);
void log_all_pages_changed(Connection& connection);

}  // namespace prerenderd::storage
