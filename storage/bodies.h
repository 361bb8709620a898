#pragma once

#include "scheduler/render/device.h"
#include "scheduler/target/body.h"
#include "scheduler/url/site.h"
#include "storage/postgres/connection.h"

// Where the bodies of snapshots are, and which objects nothing refers to. daemon/bodies/bodies.h explains.
namespace prerenderd::storage {

// Of a column `body`, and one from object_address().
Body body_in(const Row& row, int body_column, int address_column);

std::optional<Body> snapshot_body(Connection& connection, const UrlKey& key, Device device);

// A body, and the snapshot that has it or is to have it.
struct SnapshotBody {
  TargetId target{};
  Device device{};
  std::int64_t etag = 0;
  Body* body = nullptr;
};

// Leaves out those whose snapshot is stored with that etag already.
std::vector<SnapshotBody> without_unchanged(Connection& connection, std::span<const SnapshotBody> bodies);

// Enters objects that are about to be written. Gives those that must not be, as they are being deleted.
std::vector<std::string> announce_objects(Connection& connection, const ObjectStore& store,
                                          std::span<const std::string> digests);

// The store does not have the object. The next render of each of its pages writes the body again.
void note_lost(Connection& connection, const Object& object);

// Notes where a store is reached now. False if no body was ever put in any store.
bool has_stores(Connection& connection, const std::optional<ObjectStore>& present);

// Bodies that are not where they belong, which is `store` or else their row.
struct Misplaced {
  struct One {
    TargetId target{};
    Device device{};
    std::int64_t etag = 0;
    Body body;
  };
  std::vector<One> bodies;
  std::optional<std::string> next;  // where to go on; nothing at the end of the table
};
// Reads a stretch of the table after `position`, or from its start.
Misplaced find_misplaced(Connection& connection, const std::optional<ObjectStore>& store,
                         const std::optional<std::string>& position);
std::int64_t count_misplaced(Connection& connection, const std::optional<ObjectStore>& store);
// Gives each snapshot that has not changed meanwhile its object, or else its bytes. Gives how many.
std::size_t place_bodies(Connection& connection, std::span<const SnapshotBody> bodies);

// Some objects of `store` that nothing has referred to for `kept`. For a while none of them is written again.
// Those of any other store are only forgotten: this database may be a copy of one that still needs them.
struct Condemned {
  std::vector<Object> objects;
  bool more = false;
};
Condemned condemn_objects(Connection& connection, const std::optional<ObjectStore>& store, Duration kept);
// Once they are deleted.
void forget_objects(Connection& connection, std::span<const Object> objects, Duration kept);

}  // namespace prerenderd::storage
