#include "storage/bodies.h"

#include <fmt/format.h>

#include <sstream>

#include "storage/snapshots.h"

namespace prerenderd::storage {
namespace {

// An empty body stays in its row.
constexpr std::string_view kMisplaced = "store IS DISTINCT FROM $1::bigint AND html_bytes > 0";

Object object_at(const std::string& address) {
  Object object;
  std::istringstream(address) >> object.store.location >> object.store.endpoint >> object.store.region >>
      object.digest;
  return object;
}

std::optional<std::int64_t> id_of(const std::optional<ObjectStore>& store) {
  return store ? std::optional(store->id()) : std::nullopt;
}

}  // namespace

Body body_in(const Row& row, int body_column, int address_column) {
  if (row.null(address_column)) return {row.bytes(body_column)};
  return {.object = object_at(row.text(address_column))};
}

std::optional<Body> snapshot_body(Connection& connection, const UrlKey& key, Device device) {
  const Rows rows = connection.query(R"(
    SELECT body, object_address(store, digest) FROM snapshots JOIN targets ON id = target_id
    WHERE id = $1 AND url = $2 AND device = $3)",
                                     {key.id, key.url, device});
  return rows.empty() ? std::nullopt : std::optional(body_in(rows[0], 0, 1));
}

std::vector<SnapshotBody> without_unchanged(Connection& connection, std::span<const SnapshotBody> bodies) {
  std::vector<SnapshotBody> changed;
  for (const Row& row : connection.query(
           R"(
         SELECT place - 1 FROM unnest($1::bigint[], $2::smallint[], $3::bigint[]) WITH ORDINALITY AS n(id, device, etag, place)
         WHERE etag IS DISTINCT FROM (SELECT etag FROM snapshots WHERE target_id = n.id AND device = n.device))",
           {Param::array(bodies, &SnapshotBody::target), Param::array(bodies, &SnapshotBody::device),
            Param::array(bodies, &SnapshotBody::etag)}))
    changed.push_back(bodies[row.as<std::size_t>(0)]);
  return changed;
}

std::vector<std::string> announce_objects(Connection& connection, const ObjectStore& store,
                                          std::span<const std::string> digests) {
  std::vector<std::string> condemned;
  for (const Row& row : connection.query(
           R"(
         WITH known AS (INSERT INTO stores VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING), entered AS (
           INSERT INTO loose_objects AS o (store, digest)
           SELECT DISTINCT $1::bigint, decode(digest, 'hex') FROM unnest($5::text[]) AS digest ORDER BY 2
           ON CONFLICT (store, digest) DO UPDATE SET since = CASE WHEN o.deleting_until > now() THEN o.since ELSE now() END
           RETURNING digest, deleting_until)
         SELECT encode(digest, 'hex') FROM entered WHERE deleting_until > now())",
           {store.id(), store.location, store.endpoint, store.region, Param::array(digests)}))
    condemned.push_back(row.text(0));
  return condemned;
}

void note_lost(Connection& connection, const Object& object) {
  // The row keeps its object, so that nothing is lost if the endpoint was merely the wrong one. It gets a tag
  // that still goes with its content, and that no render has.
  connection.query(R"(
    WITH lost AS (UPDATE snapshots SET etag = $3 WHERE store = $1 AND digest = decode($2, 'hex') AND etag <> $3 RETURNING target_id)
    UPDATE targets SET backlog_rank = demand_now(demand, asked_at), backlog_at = now()
    WHERE id = ANY(ARRAY(SELECT target_id FROM lost)) AND backlog_rank IS NULL)",
                   {object.store.id(), object.digest, stable_hash(object.digest)});
}

bool has_stores(Connection& connection, const std::optional<ObjectStore>& present) {
  if (!present) return connection.query("SELECT EXISTS (SELECT FROM stores)")[0].boolean(0);
  connection.query(R"(
    INSERT INTO stores VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET endpoint = $3, region = $4)",
                   {present->id(), present->location, present->endpoint, present->region});
  return true;
}

Misplaced find_misplaced(Connection& connection, const std::optional<ObjectStore>& store,
                         const std::optional<std::string>& position) {
  constexpr std::size_t kBodies = 32;
  constexpr int kBlocks = 200;
  // No index tells misplaced rows from the others, so the table is read in the order in which it lies on
  // disk.
  const std::string from = position.value_or("(0,0)");
  const std::int64_t end_block = std::stoll(from.substr(1)) + kBlocks;
  const std::string end = fmt::format("({},0)", end_block);
  const Rows rows = connection.query(fmt::format(R"(
    SELECT target_id, device, etag, body, object_address(store, digest), ctid FROM snapshots
    WHERE {} AND ctid > $2::tid AND ctid < $3::tid ORDER BY ctid LIMIT $4)",
                                                 kMisplaced),
                                     {id_of(store), from, end, kBodies});
  Misplaced found;
  for (const Row& row : rows)
    found.bodies.push_back({row.as<TargetId>(0), row.as<Device>(1), row.integer(2), body_in(row, 3, 4)});
  if (rows.size() == kBodies) {
    found.next = rows[kBodies - 1].text(5);
  } else if (connection.query("SELECT pg_relation_size('snapshots') / current_setting('block_size')::int")[0]
                 .integer(0) > end_block) {
    found.next = end;
  }
  return found;
}

std::int64_t count_misplaced(Connection& connection, const std::optional<ObjectStore>& store) {
  return connection
      .query(fmt::format("SELECT count(*) FROM snapshots WHERE {} AND {}", kMisplaced,
                         store ? "true" : "store IS NOT NULL"),
             {id_of(store)})[0]
      .integer(0);
}

std::size_t place_bodies(Connection& connection, std::span<const SnapshotBody> bodies) {
  const Param targets = Param::array(bodies, &SnapshotBody::target);
  std::size_t placed = 0;
  connection.transaction([&] {
    complete_facts(connection, targets);
    std::vector<Param> params{targets, Param::array(bodies, &SnapshotBody::device),
                              Param::array(bodies, &SnapshotBody::etag)};
    std::vector<const Body*> own;
    for (const SnapshotBody& one : bodies) own.push_back(one.body);
    const std::string arrays = bind_bodies(params, own);
    placed = connection
                 .query_with(fmt::format(R"(
      UPDATE snapshots s SET body = n.body, store = n.store, digest = n.digest
      FROM unnest($1::bigint[], $2::smallint[], $3::bigint[], {}) AS n(target_id, device, etag, body, store, digest)
      WHERE (s.target_id, s.device, s.etag) = (n.target_id, n.device, n.etag) AND s.target_id = ANY($1::bigint[]))",
                                         arrays),
                             params)
                 .affected();
  });
  return placed;
}

Condemned condemn_objects(Connection& connection, const std::optional<ObjectStore>& store, Duration kept) {
  constexpr std::size_t kObjects = 200;
  // Far longer than a request that was sent can take to arrive.
  constexpr Duration kDeleting = 10min;
  const Rows rows = connection.query(R"(
    WITH old AS MATERIALIZED (
      SELECT store, digest, store IS DISTINCT FROM $4::bigint
                            OR EXISTS (SELECT FROM snapshots s WHERE s.store = o.store AND s.digest = o.digest OFFSET 0) AS stays
      FROM loose_objects o WHERE since < now() - $1::interval AND coalesce(deleting_until < now(), true)
      ORDER BY since LIMIT $2 FOR UPDATE OF o SKIP LOCKED
    ), forgotten AS (
      DELETE FROM loose_objects o USING old WHERE stays AND (o.store, o.digest) = (old.store, old.digest)
    ), condemned AS (
      UPDATE loose_objects o SET deleting_until = now() + $3::interval
      FROM old WHERE NOT stays AND (o.store, o.digest) = (old.store, old.digest)
    )
    SELECT CASE WHEN NOT stays THEN object_address(store, digest) END FROM old)",
                                     {kept, kObjects, kDeleting, id_of(store)});
  Condemned condemned{.more = rows.size() == kObjects};
  for (const Row& row : rows) {
    if (!row.null(0)) condemned.objects.push_back(object_at(row.text(0)));
  }
  return condemned;
}

void forget_objects(Connection& connection, std::span<const Object> objects, Duration kept) {
  connection.query(R"(
    DELETE FROM loose_objects o USING unnest($1::bigint[], $2::text[]) AS n(store, digest)
    WHERE o.store = n.store AND o.digest = decode(n.digest, 'hex') AND since < now() - $3::interval)",
                   {Param::array(objects, [](const Object& one) { return one.store.id(); }),
                    Param::array(objects, &Object::digest), kept});
}

}  // namespace prerenderd::storage
