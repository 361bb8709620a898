#pragma once

#include <map>
#include <span>
#include <vector>

#include "scheduler/source/source_state.h"
#include "storage/postgres/connection.h"

// Steps on rows of `sources`, for the transactions of probes and results. Every transaction locks
// sources before targets, and each in the order of their ids.
namespace prerenderd::storage {

// Inserts those that are missing, unseeded and due in the next pass.
void create_sources(Connection& connection, std::span<const SourceIdentity* const> sources);

struct LockedSources {
  std::map<SourceId, SourceState> states;
  WallTime now{};  // the database's
};

// A source's last fields are loaded unless its fingerprint is the one given for it.
LockedSources lock_sources(Connection& connection,
                           const std::map<SourceId, std::optional<std::int64_t>>& expected);
void save_sources(Connection& connection, const std::map<SourceId, SourceState>& states);

// The names in a `last_change` column.
FieldNames changed_fields(std::string_view last_change);
Headers decode_headers(std::string_view stored);

}  // namespace prerenderd::storage
