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

void load_snapshots(Connection& connection, const Param& ids, Pages& pages);
void save_snapshots(Connection& connection, std::span<const PageWrite> writes);

}  // namespace prerenderd::storage
