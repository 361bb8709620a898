#pragma once

#include <optional>
#include <string>

#include "storage/postgres/connection.h"

namespace prerenderd::storage {

struct CanaryState {
  Duration since_probe{};  // or since the rule was first seen
  std::optional<Duration> since_trip;
  std::optional<WallTime> tripped_at;
};

CanaryState read_canary(Connection& connection, const std::string& rule);
// A trip puts the rule's pages in doubt.
void note_canary(Connection& connection, const std::string& rule, bool tripped);
void end_doubt(Connection& connection, const std::string& rule);

}  // namespace prerenderd::storage
