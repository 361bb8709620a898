#include "storage/snapshots.h"

namespace prerenderd::storage {
namespace {

// A statement's parameters are several times this in memory.
constexpr std::size_t kBytesPerStatement = 4UL << 20;

void write_some(Connection& connection, std::span<const SnapshotWrite> writes) {
  const auto column = [&](auto pick) {
    return Param::array(writes, [&](const SnapshotWrite& write) { return pick(*write.snapshot); });
  };
  connection.query(
      R"(
    INSERT INTO snapshots (target_id, device, status, etag, text_hash, text_bytes, html_bytes, headers, body,
                           content_hash)
    SELECT * FROM unnest($1::bigint[], $2::smallint[], $3::smallint[], $4::bigint[], $5::bigint[], $6::int[], $7::int[],
                         $8::text[], $9::bytea[], $10::bigint[])
    ON CONFLICT (target_id, device) DO UPDATE
    SET status = excluded.status, etag = excluded.etag, text_hash = excluded.text_hash, text_bytes = excluded.text_bytes,
        html_bytes = excluded.html_bytes, headers = excluded.headers, body = excluded.body, stored_at = now(),
        content_hash = excluded.content_hash, shrunk_to = NULL)",
      {Param::array(writes, &SnapshotWrite::target), column([](auto& s) { return s.facts.device; }),
       column([](auto& s) { return s.facts.status; }), column([](auto& s) { return s.facts.etag; }),
       column([](auto& s) { return s.facts.text_hash; }), column([](auto& s) { return s.facts.text_bytes; }),
       column([](auto& s) { return s.html_bytes; }), column([](auto& s) { return s.headers; }),
       column([](auto& s) { return Bytea{s.body}; }), column([](auto& s) { return s.facts.content_hash; })});
}

}  // namespace

std::map<SnapshotKey, SnapshotFacts> snapshot_facts(Connection& connection,
                                                    std::span<const TargetId> targets) {
  std::map<SnapshotKey, SnapshotFacts> facts;
  for (const Row& row : connection.query(R"(
         SELECT target_id, device, status, etag, text_hash, text_bytes, shrunk_to, content_hash
         FROM snapshots WHERE target_id = ANY($1::bigint[]))",
                                         {Param::array(targets)})) {
    facts[{row.as<TargetId>(0), row.as<Device>(1)}] = {
        row.as<Device>(1), row.as<int>(2), row.integer(3),
        row.integer(4),    row.as<int>(5), row.null(6) ? std::nullopt : std::optional(row.as<int>(6)),
        row.integer(7)};
  }
  return facts;
}

void write_snapshots(Connection& connection, std::span<const SnapshotWrite> writes) {
  while (!writes.empty()) {
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < writes.size() && bytes < kBytesPerStatement; ++count) {
      bytes += writes[count].snapshot->body.size();
    }
    write_some(connection, writes.first(count));
    writes = writes.subspan(count);
  }
}

void note_shrinks(Connection& connection, std::span<const ShrinkNote> notes) {
  if (notes.empty()) return;
  connection.query(R"(
    UPDATE snapshots s SET shrunk_to = n.shrunk_to
    FROM unnest($1::bigint[], $2::smallint[], $3::int[]) AS n(target_id, device, shrunk_to)
    WHERE s.target_id = n.target_id AND s.device = n.device)",
                   {Param::array(notes, &ShrinkNote::target), Param::array(notes, &ShrinkNote::device),
                    Param::array(notes, &ShrinkNote::shrunk_to)});
}

void delete_snapshots(Connection& connection, std::span<const SnapshotKey> keys) {
  if (keys.empty()) return;
  connection.query(
      "DELETE FROM snapshots WHERE (target_id, device) IN (SELECT * FROM unnest($1::bigint[], "
      "$2::smallint[]))",
      {Param::array(keys, &SnapshotKey::first), Param::array(keys, &SnapshotKey::second)});
}

}  // namespace prerenderd::storage
