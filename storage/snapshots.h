#pragma once

#include <map>
#include <span>
#include <vector>

#include "scheduler/base/ids.h"
#include "scheduler/target/snapshot.h"
#include "storage/postgres/connection.h"

// Steps on rows of `snapshots`, for a transaction that has locked their targets.
namespace prerenderd::storage {

using SnapshotKey = std::pair<TargetId, Device>;

struct SnapshotWrite {
  TargetId target{};
  const Snapshot* snapshot = nullptr;
};

struct ShrinkNote {
  TargetId target{};
  Device device{};
  std::optional<int> shrunk_to;
};

std::map<SnapshotKey, SnapshotFacts> snapshot_facts(Connection& connection,
                                                    std::span<const TargetId> targets);
void write_snapshots(Connection& connection, std::span<const SnapshotWrite> writes);
void note_shrinks(Connection& connection, std::span<const ShrinkNote> notes);
// Those for a device that is no longer rendered would otherwise pass for current if it came back.
void delete_snapshots(Connection& connection, std::span<const SnapshotKey> keys);

}  // namespace prerenderd::storage
