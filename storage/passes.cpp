#include "storage/passes.h"

#include "storage/sources.h"

namespace prerenderd::storage {
namespace {

// Null for a source with no page. A thousand pages are demand enough to put a source first.
const std::string kDemand = R"(
  (SELECT sum(demand_now(demand, asked_at))
   FROM (SELECT target_id FROM baselines WHERE source_id = s.id LIMIT 1000) b JOIN targets t ON t.id = b.target_id))";

const std::string kColumns =
    " s.id, s.method, s.url, s.body, s.headers, s.rule, s.shape, s.rule_hash, s.etag, "
    "s.last_modified, date_part('epoch', s.probed_at), " +
    kDemand;
constexpr int kDemandColumn = 11;

DueSource due_source(const Row& row) {
  const auto maybe = [&](int column) {
    return row.null(column) ? std::nullopt : std::optional(row.text(column));
  };
  return {.identity = {row.as<SourceId>(0),
                       {row.text(1), row.text(2), row.text(3), decode_headers(row.view(4))},
                       maybe(5),
                       maybe(6)},
          .rule_hash = row.integer(7),
          .etag = row.text(8),
          .last_modified = row.text(9),
          .demand = row.real(kDemandColumn),
          .probed_at = row.time(10)};
}

std::vector<DueSource> due_sources(const Rows& rows) {
  std::vector<DueSource> sources;
  for (const Row& row : rows) sources.push_back(due_source(row));
  return sources;
}

void delete_unused(Connection& connection, const std::vector<SourceId>& ids) {
  if (ids.empty()) return;
  // The second statement sees whatever baseline was committed before the first got its lock.
  connection.transaction([&] {
    const auto locked =
        connection
            .query("SELECT id FROM sources WHERE id = ANY($1::bigint[]) FOR UPDATE SKIP LOCKED",
                   {Param::array(ids)})
            .ids<SourceId>();
    connection.query(R"(
      DELETE FROM sources s WHERE id = ANY($1::bigint[]) AND NOT EXISTS (SELECT FROM baselines WHERE source_id = s.id))",
                     {Param::array(locked)});
  });
}

}  // namespace

SweepState read_sweep(Connection& connection, std::span<const std::string> origins) {
  const Rows rows = connection.query(R"(
    SELECT date_part('epoch', now()), date_part('epoch', started_at), started_at IS NULL OR ended_at IS NOT NULL,
           probed, bound_rules, bound_listings, listings, earliest IS NOT NULL, earliest <= $2, rule
    FROM sweep, cluster LEFT JOIN canaries ON in_doubt,
         (SELECT min((SELECT min(due_at) FROM sources WHERE origin = o)) AS earliest FROM unnest($1::text[]) o) e)",
                                     {Param::array(origins), kHintTaken});
  const Row row = rows[0];
  SweepState state{WallTime(row.duration(0)),
                   row.time(1),
                   row.boolean(2),
                   row.integer(3),
                   row.integer(4),
                   row.integer(5),
                   row.integer(6),
                   row.boolean(7),
                   row.boolean(8)};
  for (const Row& tripped : rows) {
    if (!tripped.null(9)) state.tripped_rules.push_back(tripped.text(9));
  }
  return state;
}

void note_bound(Connection& connection, std::int64_t rules, std::int64_t listings) {
  connection.query("UPDATE sweep SET bound_rules = $1, bound_listings = $2", {rules, listings});
}

WallTime begin_pass(Connection& connection) {
  return WallTime(connection
                      .query(R"(
    UPDATE sweep SET started_at = date_trunc('milliseconds', now()) + interval '1 ms', ended_at = NULL, probed = 0, triggered = 0
    RETURNING date_part('epoch', started_at))")[0]
                      .duration(0));
}

void note_progress(Connection& connection, std::int64_t total, std::int64_t probed) {
  connection.query("UPDATE sweep SET total = $1, probed = $2", {total, probed});
}

Duration end_pass(Connection& connection) {
  return connection
      .query("UPDATE sweep SET ended_at = now() RETURNING date_part('epoch', ended_at - started_at)")[0]
      .duration(0);
}

void renew_budget(Connection& connection) {
  connection.query("UPDATE sweep SET triggered = 0");
}

OriginSample sample_sources(Connection& connection, const std::string& origin) {
  OriginSample sample;
  sample.total = connection.query("SELECT count(*) FROM sources WHERE origin = $1", {origin})[0].integer(0);
  for (const Row& row :
       connection.query("SELECT changes, exposure_days," + kDemand +
                            " FROM (SELECT * FROM sources WHERE origin = $1 ORDER BY id LIMIT 2000) s",
                        {origin})) {
    sample.estimates.push_back({demand_rate(row.real(2)), change_rate({row.real(0), row.real(1)})});
  }
  return sample;
}

std::optional<std::vector<DueSource>> next_due_sources(Connection& connection, const std::string& origin,
                                                       std::optional<WallTime> horizon, DueCursor& cursor,
                                                       std::size_t limit) {
  const Rows rows = connection.query("SELECT" + kColumns + R"(, s.due_at::text
    FROM (SELECT * FROM sources
          WHERE origin = $1 AND (due_at, id) > ($2::timestamptz, $3::bigint) AND due_at <= coalesce($4::timestamptz, now())
          ORDER BY due_at, id LIMIT $5) s
    ORDER BY s.due_at, s.id)",
                                     {origin, cursor.due_at, cursor.id, horizon, limit});
  if (rows.empty()) return std::nullopt;
  std::vector<DueSource> sources;
  std::vector<SourceId> unused;
  for (const Row& row : rows) {
    if (row.null(kDemandColumn)) {
      unused.push_back(row.as<SourceId>(0));
    } else {
      sources.push_back(due_source(row));
    }
  }
  delete_unused(connection, unused);
  const Row last = rows[rows.size() - 1];
  cursor = {last.text(kDemandColumn + 1), last.as<SourceId>(0)};
  return sources;
}

std::vector<DueSource> take_hinted_sources(Connection& connection, const std::string& origin,
                                           std::size_t limit) {
  return due_sources(connection.query(R"(
    UPDATE sources s SET due_at = $3
    WHERE id IN (SELECT id FROM sources WHERE origin = $1 AND due_at = 'epoch' LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING)" + kColumns,
                                      {origin, limit, kHintTaken}));
}

void return_hints(Connection& connection, std::span<const std::string> origins) {
  connection.query(R"(
    UPDATE sources SET due_at = 'epoch'
    WHERE id IN (SELECT id FROM sources WHERE origin = ANY($1::text[]) AND due_at = $2
                 FOR NO KEY UPDATE SKIP LOCKED))",
                   {Param::array(origins), kHintTaken});
}

std::vector<DueSource> sources_of_rule(Connection& connection, const std::string& rule, SourceId after,
                                       std::size_t limit) {
  return due_sources(connection.query("SELECT" + kColumns + R"(
    FROM sources s WHERE rule = $1 AND id > $2 AND EXISTS (SELECT FROM baselines WHERE source_id = s.id OFFSET 0)
    ORDER BY id LIMIT $3)",
                                      {rule, after, limit}));
}

std::optional<WallTime> last_probed(Connection& connection, SourceId source) {
  return connection.query("SELECT date_part('epoch', max(probed_at)) FROM sources WHERE id = $1", {source})[0]
      .time(0);
}

}  // namespace prerenderd::storage
