#pragma once

#include <optional>
#include <span>
#include <vector>

#include "scheduler/source/rule.h"
#include "scheduler/source/source_state.h"
#include "storage/postgres/connection.h"

// Gives each target that a rule matches that rule's source, and no other.
namespace prerenderd::storage {

struct Binding {
  TargetId target{};
  std::optional<SourceIdentity> source;  // nothing: no rule matches the target
};

// A target whose source is replaced keeps the routine interval until its next render.
void bind_targets(Connection& connection, std::span<const Binding> bindings, Duration verified_interval);

// Binds some targets from the id `from` on. Gives where to go on, or nothing at the end.
std::optional<TargetId> bind_some(Connection& connection, const std::vector<Rule>& rules, TargetId from,
                                  Duration verified_interval);

}  // namespace prerenderd::storage
