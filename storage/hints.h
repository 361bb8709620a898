#pragma once

#include <span>

#include "scheduler/base/ids.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// A sitemap says that these pages changed. Their sources are probed next, and a page with none joins
// the trigger backlog. Nothing is marked outdated on a hint alone.
void hint_targets(Connection& connection, std::span<const TargetId> targets);

}  // namespace prerenderd::storage
