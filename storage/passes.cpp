#include "storage/passes.h"

#include "storage/events.h"
#include "storage/sources.h"

namespace prerenderd::storage {
namespace {

// Null for a source with no page. A thousand pages are demand enough to put a source first.
const std::string kDemand = R"(
  (SELECT sum(demand_now(demand, asked_at))
   FROM (SELECT target_id FROM baselines WHERE source_id = s.id LIMIT 1000) b JOIN targets t ON t.id = b.target_id))";

const std::string kColumns = R"(
  s.id, s.method, s.url, s.body, s.headers, s.rule, s.kind, s.rule_hash, s.etag, s.last_modified,
  date_part('epoch', s.probed_at), date_part('epoch', now() - s.read_at), s.credentials_id,
  (SELECT secret FROM credentials WHERE id = s.credentials_id),)" +
                             kDemand;
constexpr int kDemandColumn = 14;

DueSource due_source(const Row& row) {
  DueSource source{.identity = {row.as<SourceId>(0), row.as<SourceKind>(6), request_in(row, 1),
                                row.null(5) ? std::nullopt : std::optional(row.text(5))},
                   .rule_hash = row.integer(7),
                   .etag = row.text(8),
                   .last_modified = row.text(9),
                   .since_read = row.null(11) ? Duration::max() : row.duration(11),
                   .demand = row.real(kDemandColumn),
                   .probed_at = row.time(10)};
  if (!row.null(13))
    source.identity.credentials.emplace(credentials_in(row, 13)).id = row.as<CredentialsId>(12);
  return source;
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

SweepState read_sweep(Connection& connection) {
  // The origins are found by skipping through the index. A page can name any number, so there is a limit.
  constexpr int kMaxOrigins = 500;
  const Rows rows = connection.query(R"(
    WITH RECURSIVE origins(origin) AS (
      SELECT min(origin) FROM sources
      UNION ALL
      SELECT (SELECT min(origin) FROM sources WHERE origin > o.origin) FROM origins o WHERE origin IS NOT NULL)
    SELECT date_part('epoch', now()), date_part('epoch', started_at), started_at IS NULL OR ended_at IS NOT NULL,
           probed, applied_rules, applied_listings, listings, (SELECT min(rule) FROM canaries WHERE tripped), o.origin,
           date_part('epoch', (SELECT min(due_at) FROM sources WHERE origin = o.origin AND lane = $1) - now()),
           EXISTS (SELECT FROM sources WHERE origin = o.origin AND lane = $2)
    FROM sweep, cluster, (TABLE origins LIMIT $3) o)",
                                     {ProbeLane::urgent, ProbeLane::taken, kMaxOrigins});
  const Row first = rows[0];
  SweepState state{WallTime(first.duration(0)),
                   first.time(1),
                   first.boolean(2),
                   first.integer(3),
                   first.integer(4),
                   first.integer(5),
                   first.integer(6)};
  if (!first.null(7)) state.tripped_rule = first.text(7);
  for (const Row& row : rows) {
    if (row.null(8)) continue;
    SweptOrigin& origin = state.origins.emplace_back(row.text(8));
    if (!row.null(9) || row.boolean(10)) origin.urgent_in = row.boolean(10) ? 0ms : row.duration(9);
  }
  return state;
}

void note_rules_applied(Connection& connection, std::int64_t rules, std::int64_t listings) {
  connection.query("UPDATE sweep SET applied_rules = $1, applied_listings = $2", {rules, listings});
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
          WHERE origin = $1 AND lane = $6 AND (due_at, id) > ($2::timestamptz, $3::bigint) AND due_at <= coalesce($4::timestamptz, now())
          ORDER BY due_at, id LIMIT $5) s
    ORDER BY s.due_at, s.id)",
                                     {origin, cursor.due_at, cursor.id, horizon, limit, cursor.lane});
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
  cursor = {cursor.lane, last.text(kDemandColumn + 1), last.as<SourceId>(0)};
  return sources;
}

std::vector<DueSource> take_urgent_sources(Connection& connection, const std::string& origin,
                                           std::size_t limit) {
  return due_sources(connection.query(R"(
    UPDATE sources s SET lane = $4
    WHERE id IN (SELECT id FROM sources WHERE origin = $1 AND lane = $3 AND due_at <= now()
                 LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING)" + kColumns,
                                      {origin, limit, ProbeLane::urgent, ProbeLane::taken}));
}

void return_urgent_sources(Connection& connection, const std::string& origin) {
  connection.query(R"(
    UPDATE sources SET lane = $2
    WHERE id IN (SELECT id FROM sources WHERE origin = $1 AND lane = $3 FOR NO KEY UPDATE SKIP LOCKED))",
                   {origin, ProbeLane::urgent, ProbeLane::taken});
}

std::vector<DueSource> sources_by_id(Connection& connection, std::span<const SourceId> ids) {
  return due_sources(connection.query("SELECT" + kColumns + " FROM sources s WHERE id = ANY($1::bigint[])",
                                      {Param::array(ids)}));
}

std::vector<DueSource> sources_of_rule(Connection& connection, const std::string& rule, SourceId after,
                                       std::size_t limit) {
  return due_sources(connection.query("SELECT" + kColumns + R"(
    FROM sources s WHERE rule = $1 AND id > $2 AND EXISTS (SELECT FROM baselines WHERE source_id = s.id OFFSET 0)
    ORDER BY id LIMIT $3)",
                                      {rule, after, limit}));
}

void set_budget(Connection& connection, const std::string& origin, std::size_t sources) {
  connection.query(R"(
    INSERT INTO origin_budgets (origin, allowance, sources) VALUES ($1, $2, $3)
    ON CONFLICT (origin) DO UPDATE SET allowance = $2, sources = $3)",
                   {origin, daily_probes(sources), sources});
}

void forget_budgets(Connection& connection, std::span<const std::string> but) {
  connection.query("DELETE FROM origin_budgets WHERE sources > 0 AND origin <> ALL($1::text[])",
                   {Param::array(but)});
}

bool spend_probe(Connection& connection, const std::string& origin, SourceId source) {
  if (connection
          .query(R"(
        INSERT INTO origin_budgets AS b (origin, allowance, spent) VALUES ($1, $2, 1)
        ON CONFLICT (origin) DO UPDATE SET spent = CASE WHEN b.day = current_date THEN b.spent + 1 ELSE 1 END, day = current_date
        WHERE b.day < current_date OR b.spent < b.allowance)",
                 {origin, daily_probes(0)})
          .affected() > 0) {
    return true;
  }
  connection.query("UPDATE sources SET lane = $2, due_at = current_date + 1 WHERE id = $1",
                   {source, ProbeLane::routine});
  return false;
}

CanaryState read_canary(Connection& connection, const std::string& rule) {
  const Rows rows = connection.query(R"(
    WITH created AS (INSERT INTO canaries (rule) VALUES ($1) ON CONFLICT DO NOTHING)
    SELECT date_part('epoch', now() - probed_at), date_part('epoch', now() - tripped_at), date_part('epoch', tripped_at)
    FROM canaries WHERE rule = $1)",
                                     {rule});
  if (rows.empty()) return {};
  return {rows[0].duration(0), rows[0].null(1) ? std::nullopt : std::optional(rows[0].duration(1)),
          rows[0].time(2)};
}

void note_canary(Connection& connection, const std::string& rule, bool tripped) {
  connection.transaction([&] {
    connection.query(R"(
      UPDATE canaries
      SET probed_at = now(), tripped = tripped OR $2, tripped_at = CASE WHEN $2 THEN now() ELSE tripped_at END
      WHERE rule = $1)",
                     {rule, tripped});
    if (tripped) touch_any_page(connection);
  });
}

void end_trip(Connection& connection, const std::string& rule) {
  connection.query("UPDATE canaries SET tripped = false WHERE rule = $1", {rule});
}

}  // namespace prerenderd::storage
