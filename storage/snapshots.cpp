#include "storage/snapshots.h"

#include <nlohmann/json.hpp>

#include <charconv>

#include "scheduler/base/gzip.h"
#include "storage/postgres/columns.h"

namespace prerenderd::storage {
namespace {

using nlohmann::json;
using Text = std::optional<std::string>;

// A statement's parameters are several times this in memory.
constexpr std::size_t kBytesPerStatement = 4UL << 20;

Text encode_gaps(const SnapshotFacts& facts) {
  json list;
  for (const Gap& gap : facts.gaps) {
    json& one = list.emplace_back(json{{"why", gap.why}});
    if (gap.failed) one["failed"] = *gap.failed;
    if (gap.since) one["since"] = gap.since->time_since_epoch().count();
  }
  return list.is_null() ? Text() : list.dump(-1, ' ', false, json::error_handler_t::replace);
}

void decode_gaps(SnapshotFacts& facts, const Text& text) {
  if (!text) return;
  for (const json& one : json::parse(*text)) {
    Gap& gap = facts.gaps.emplace_back(one.at("why").get<std::string>());
    if (one.contains("failed")) gap.failed = one["failed"].get<ShapeId>();
    if (one.contains("since")) gap.since = WallTime(Duration(one["since"].get<std::int64_t>()));
  }
}

Columns<SnapshotFacts>::Column of_look(std::string_view name, std::int64_t Look::* member) {
  return {name, [member](const SnapshotFacts& facts) { return facts.look.*member; },
          [member](SnapshotFacts& facts, std::int64_t value) { facts.look.*member = value; }};
}

const Columns<SnapshotFacts> kColumns{
    {"device", &SnapshotFacts::device},
    {"status", &SnapshotFacts::status},
    {"etag", &SnapshotFacts::etag},
    {"text_hash", &SnapshotFacts::text_hash},
    {"text_bytes", &SnapshotFacts::text_bytes},
    {"content_hash", &SnapshotFacts::content_hash},
    {"gist", &SnapshotFacts::gist},
    {"marks", &SnapshotFacts::marks},
    {"route", &SnapshotFacts::route},
    {"unexplained", &SnapshotFacts::unexplained},
    {"gaps", encode_gaps, decode_gaps},
    of_look("title", &Look::title),
    of_look("heading", &Look::heading),
    {"words", [](const SnapshotFacts& facts) { return encode_words(facts.look); },
     [](SnapshotFacts& facts, const std::string& text) { facts.look.words = decode_words(text); }},
};

struct SnapshotRow {
  TargetId target;
  const SnapshotFacts* facts;
  const Snapshot* snapshot;
  bool content_moved;
  std::optional<WallTime> detected_at;
};

const SnapshotFacts& facts_in(const SnapshotRow& row) {
  return *row.facts;
}

void write_bodies(Connection& connection, std::span<const SnapshotRow> rows) {
  std::vector<Param> params{Param::array(rows, &SnapshotRow::target),
                            Param::array(rows, [](auto& row) { return row.snapshot->html_bytes; }),
                            Param::array(rows, [](auto& row) { return row.snapshot->headers; }),
                            Param::array(rows, &SnapshotRow::content_moved),
                            Param::array(rows, &SnapshotRow::detected_at),
                            Param::array(rows, [](auto& row) { return row.snapshot->shell_title; })};
  std::vector<const Body*> bodies;
  for (const SnapshotRow& row : rows) bodies.push_back(&row.snapshot->body);
  const std::string body_arrays = bind_bodies(params, bodies);
  const std::string arrays = kColumns.bind(params, rows, facts_in);
  // Last-Modified counts in whole seconds, so each change of the content moves it by at least one.
  connection.query_with(fmt::format(R"(
    WITH queued AS (INSERT INTO unaudited (target_id, shell_title) SELECT * FROM unnest($1::bigint[], $6::boolean[]))
    INSERT INTO snapshots AS s (target_id, html_bytes, headers, body, store, digest, changed_at, change_seen_at, {0})
    SELECT target_id, html_bytes, headers, body, store, digest, CASE WHEN moved THEN now() END, detected_at, {0}
    FROM unnest($1::bigint[], $2::int[], $3::text[], $4::boolean[], $5::timestamptz[], {3}, {1})
      AS n(target_id, html_bytes, headers, moved, detected_at, body, store, digest, {0})
    WHERE NOT EXISTS (SELECT FROM removals) OR removal_of((SELECT url FROM targets WHERE id = target_id)) IS NULL
    ON CONFLICT (target_id, device) DO UPDATE
    SET html_bytes = excluded.html_bytes, headers = excluded.headers, stored_at = now(), {2},
        body = excluded.body, store = excluded.store, digest = excluded.digest, change_seen_at = excluded.change_seen_at,
        changed_at = CASE WHEN excluded.changed_at IS NULL THEN coalesce(s.changed_at, s.stored_at)
                          ELSE greatest(now(), date_trunc('second', coalesce(s.changed_at, s.stored_at)) + interval '1 s') END)",
                                    kColumns.names(), arrays, kColumns.assign_from("excluded"), body_arrays),
                        params);
}

void write_facts(Connection& connection, std::span<const SnapshotRow> rows) {
  if (rows.empty()) return;
  std::vector<Param> params{Param::array(rows, &SnapshotRow::target)};
  const std::string arrays = kColumns.bind(params, rows, facts_in);
  connection.query_with(fmt::format(R"(
    UPDATE snapshots s SET {} FROM unnest($1::bigint[], {}) AS n(target_id, {})
    WHERE s.target_id = n.target_id AND s.device = n.device AND s.target_id = ANY($1::bigint[]))",
                                    kColumns.assign_from("n"), arrays, kColumns.names()),
                        params);
}

}  // namespace

std::string encode_words(const Look& look) {
  return fmt::format("{:08x}", fmt::join(look.words, ""));
}

std::vector<std::uint32_t> decode_words(std::string_view text) {
  std::vector<std::uint32_t> words(text.size() / 8);
  for (std::size_t i = 0; i < words.size(); ++i)
    std::from_chars(&text[8 * i], &text[8 * i] + 8, words[i], 16);
  return words;
}

std::string bind_bodies(std::vector<Param>& params, std::span<const Body* const> bodies) {
  params.push_back(Param::array(
      bodies, [](const Body* body) { return Bytea{body->object ? std::string_view() : body->gzip}; }));
  params.push_back(Param::array(bodies, [](const Body* body) {
    return body->object ? std::optional(body->object->store.id()) : std::nullopt;
  }));
  params.push_back(Param::array(
      bodies, [](const Body* body) { return body->object ? Text("\\x" + body->object->digest) : Text(); }));
  return fmt::format("${}::bytea[], ${}::bigint[], ${}::bytea[]", params.size() - 2, params.size() - 1,
                     params.size());
}

void load_snapshots(Connection& connection, const Param& ids, Pages& pages) {
  // Version 0.1.0 kept fewer facts, so those of its snapshots are read from the body.
  static const std::string kLoad = fmt::format(R"(
    SELECT target_id, CASE WHEN marks IS NULL THEN headers END, CASE WHEN marks IS NULL THEN body END, {}
    FROM snapshots WHERE target_id = ANY($1::bigint[]) ORDER BY target_id, device)",
                                               kColumns.select());
  for (const Row& row : connection.query(kLoad, {ids})) {
    SnapshotFacts& facts = pages.at(row.as<TargetId>(0)).snapshots.emplace_back();
    kColumns.read(facts, row, 3);
    if (row.null(1)) continue;
    SnapshotFacts read = facts_of(facts.device, facts.status, row.view(1),
                                  gunzip(row.bytes(2), kMaxSnapshotBytes).value_or(""));
    read.route = facts.route;
    read.gaps = std::move(facts.gaps);
    facts = std::move(read);
  }
}

void complete_facts(Connection& connection, const Param& ids) {
  Pages pages;
  for (const Row& row : connection.query("SELECT target_id FROM snapshots WHERE target_id = "
                                         "ANY($1::bigint[]) AND marks IS NULL FOR NO KEY UPDATE",
                                         {ids}))
    pages[row.as<TargetId>(0)];
  if (pages.empty()) return;
  load_snapshots(connection, Param::array(pages, [](const auto& pair) { return pair.first; }), pages);
  std::vector<SnapshotRow> rows;
  for (const auto& [id, page] : pages) {
    for (const SnapshotFacts& facts : page.snapshots) rows.push_back({id, &facts});
  }
  write_facts(connection, rows);
}

void save_snapshots(Connection& connection, std::span<const PageWrite> writes) {
  std::vector<SnapshotRow> bodies;
  std::vector<SnapshotRow> facts_alone;
  std::vector<std::pair<TargetId, Device>> unwanted;
  for (const auto& [before, after, result] : writes) {
    for (std::size_t i = 0; i < after->snapshots.size(); ++i) {
      const SnapshotFacts& facts = after->snapshots[i];
      const auto old = std::ranges::find(before->snapshots, facts.device, &SnapshotFacts::device);
      const bool first = old == before->snapshots.end();
      if (first || old->etag != facts.etag) {
        bodies.push_back({after->target.id, &facts, &result->snapshots.at(i),
                          first || old->content_hash != facts.content_hash, before->target.detected_at});
      } else if (*old != facts) {
        facts_alone.push_back({after->target.id, &facts});
      }
    }
    // Those for a device that is no longer rendered would otherwise pass for current if it came back.
    for (const SnapshotFacts& old : before->snapshots) {
      if (std::ranges::find(after->snapshots, old.device, &SnapshotFacts::device) == after->snapshots.end())
        unwanted.emplace_back(after->target.id, old.device);
    }
  }
  for (std::span<const SnapshotRow> rest = bodies; !rest.empty();) {
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < rest.size() && bytes < kBytesPerStatement; ++count)
      bytes += rest[count].snapshot->body.gzip.size();
    write_bodies(connection, rest.first(count));
    rest = rest.subspan(count);
  }
  write_facts(connection, facts_alone);
  if (unwanted.empty()) return;
  connection.query(
      R"(
    WITH queued AS (INSERT INTO unaudited (target_id) SELECT unnest($1::bigint[]))
    DELETE FROM snapshots WHERE (target_id, device) IN (SELECT * FROM unnest($1::bigint[], $2::smallint[])))",
      {Param::array(unwanted, [](auto& key) { return key.first; }),
       Param::array(unwanted, [](auto& key) { return key.second; })});
}

}  // namespace prerenderd::storage
