#pragma once

#include "scheduler/target/target.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// Rows of `snapshots`, for a transaction that has locked their targets.

using Pages = std::unordered_map<TargetId, PageRows>;

// One page before and after its result.
struct PageWrite {
  const PageRows* before;
  const PageRows* after;
  const Result* result;
};

std::string encode_words(const Look& look);
std::vector<std::uint32_t> decode_words(std::string_view text);

// Adds arrays for the columns body, store and digest to `params`, and gives their placeholders.
std::string bind_bodies(std::vector<Param>& params, std::span<const Body* const> bodies);

// Stores the facts that 0.1.0 did not keep, which can be read only while the body is in its row.
void complete_facts(Connection& connection, const Param& ids);

void load_snapshots(Connection& connection, const Param& ids, Pages& pages);
void save_snapshots(Connection& connection, std::span<const PageWrite> writes);

}  // namespace prerenderd::storage
