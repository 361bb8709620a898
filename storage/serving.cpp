#include "storage/serving.h"

#include <array>
#include <sstream>

#include "storage/bodies.h"
#include "storage/claims.h"

namespace prerenderd::storage {
namespace {

std::vector<WatchedSource> watched_sources(const std::string& words) {
  std::vector<WatchedSource> sources;
  std::istringstream in(words);
  WatchedSource source;
  ChangeEvidence evidence;
  std::int64_t id = 0;
  int failures = 0;
  double age = 0;
  while (in >> id >> evidence.changes >> evidence.exposure_days >> failures >> age >> source.tripped >>
         source.origin)
    sources.push_back(
        {SourceId{id}, {change_rate(evidence), Seconds(age)}, failures > 0, source.tripped, source.origin});
  return sources;
}

// If a crash loses a request for a render, the next crawler repeats it. Not waiting for the disk keeps
// serving's few connections free. It holds for the transaction that runs it.
const std::string kUnsynced = "SELECT set_config('synchronous_commit', 'off', true)";

void unsynced(Connection& connection, const std::function<void()>& body) {
  connection.transaction([&] {
    connection.query(kUnsynced);
    body();
  });
}

}  // namespace

std::optional<StoredPage> look_up_page(Connection& connection, const UrlKey& key, Device device,
                                       std::optional<std::int64_t> held) {
  const Connection::KeepPlans keep(connection);
  const Rows rows = connection.query("SELECT * FROM look_up_page($1, $2, $3, $4, $5)",
                                     {key.id, key.url, device, held, priority::kDiscovered});
  const Row row = rows[0];
  // As a snapshot, the answer for a removed page is held in memory like any other.
  if (row.boolean(20))
    return StoredPage{.fresh_for = std::chrono::days(365),
                      .snapshot = StoredSnapshot{.etag = 410, .status = 410}};
  if (!row.boolean(0)) return std::nullopt;
  StoredPage page{.not_html = row.boolean(1),
                  .outdated = row.boolean(2) || !row.null(4),
                  .withheld = row.boolean(3) || row.boolean(4),
                  .fresh_for = row.duration(5),
                  .render = {.leased = row.boolean(6),
                             .awaited = row.boolean(7),
                             .backing_off = row.boolean(8) && !row.boolean(6),
                             .failed_at = row.time(9),
                             .rendered_at = row.time(10)},
                  .horizon = row.as<TransactionId>(21)};
  if (!row.null(11)) page.render.recent_render = row.duration(11);
  if (!row.null(12)) {
    page.snapshot = {row.integer(12), row.as<int>(13), row.as<std::size_t>(14), row.text(15),
                     body_in(row, 16, 19)};
    page.snapshot->changed_at = WallTime(row.duration(17));
    page.sources = watched_sources(row.text(18));
  }
  return page;
}

void await_target(Connection& connection, TargetId target) {
  const Connection::KeepPlans keep(connection);
  unsynced(connection, [&] { make_due(connection, std::array{target}, Urgency::awaited); });
}

bool discover_target(Connection& connection, const UrlKey& key) {
  const Connection::KeepPlans keep(connection);
  static const std::string kInsert = R"(
    INSERT INTO targets (id, url, due_at, priority, listed, unlisted_at, asked_at, demand, site)
    SELECT $1, $2, now(), $3, false, now(), now(), 1, $4 FROM ()" +
                                     kUnsynced + ") unsynced ON CONFLICT DO NOTHING";
  return connection.query(kInsert, {key.id, key.url, priority::kDiscovered, key.site}).affected() > 0;
}

Queueing queueing_of(Connection& connection, TargetId target) {
  const Connection::KeepPlans keep(connection);
  // The limit bounds the work under a flood. A line that long is too long for any wait.
  const Rows rows = connection.query(R"(
    SELECT count(*) FILTER (WHERE line.due_at <= now() AND me.due_at <= now()
                              AND (-line.priority, line.due_at) < (-me.priority, me.due_at)),
           count(*) FILTER (WHERE line.lease_expires_at > now())
    FROM targets me,
         LATERAL (SELECT priority, due_at, lease_expires_at FROM targets WHERE site = me.site AND priority > 0 AND priority >= $2::real
          ORDER BY priority DESC, due_at LIMIT 1000) line
    WHERE me.id = $1)",
                                     {target, priority::kDiscovered});
  return {rows[0].as<int>(0), rows[0].as<int>(1)};
}

int count_unlisted(Connection& connection, int limit) {
  return connection
      .query("SELECT count(*) FROM (SELECT FROM targets WHERE NOT listed LIMIT $1) unlisted", {limit})[0]
      .as<int>(0);
}

void add_demand(Connection& connection, std::span<const Demand> demand) {
  std::vector<TargetId> stale;
  for (const Demand& each : demand) {
    if (each.stale) stale.push_back(each.target);
  }
  unsynced(connection, [&] {
    connection.query(R"(
      WITH asked AS (
        SELECT id, requests FROM targets JOIN unnest($1::bigint[], $2::integer[]) AS a(id, requests) USING (id)
        ORDER BY id FOR NO KEY UPDATE OF targets
      )
      UPDATE targets t SET demand = demand_now(demand, asked_at) + requests, asked_at = now()
      FROM asked WHERE t.id = asked.id)",
                     {Param::array(demand, &Demand::target), Param::array(demand, &Demand::requests)});
    if (!stale.empty()) make_due(connection, stale, Urgency::stale);
  });
}

}  // namespace prerenderd::storage
