#include "storage/invalidations.h"

#include "storage/events.h"

namespace prerenderd::storage {

std::optional<std::int64_t> invalidate(Connection& connection, const std::string& prefix, bool withhold) {
  std::optional<std::int64_t> id;
  connection.transaction([&] {
    const Rows rows = connection.query(R"(
      INSERT INTO invalidations (prefix, withhold) SELECT $1, $2 WHERE (SELECT count(*) FROM invalidations) < $3
      RETURNING id)",
                                       {prefix, withhold, kMaxInvalidations});
    if (rows.empty()) return;
    id = rows[0].integer(0);
    touch_any_page(connection);
  });
  return id;
}

bool undo_invalidation(Connection& connection, std::int64_t id) {
  bool found = false;
  connection.transaction([&] {
    const Rows rows = connection.query("DELETE FROM invalidations WHERE id = $1 RETURNING prefix", {id});
    found = !rows.empty();
    if (!found) return;
    connection.query(R"(
      UPDATE targets SET backlog_rank = NULL, backlog_at = NULL
      WHERE id IN (SELECT id FROM targets t
                   WHERE backlog_rank IS NOT NULL AND starts_with(url, $1) AND generation = rendered_generation AND attempts = 0
                     AND NOT EXISTS (SELECT FROM invalidations
                                     WHERE starts_with(t.url, prefix) AND created_at > coalesce(t.rendered_from, t.leased_at))
                   ORDER BY id FOR NO KEY UPDATE))",
                     {rows[0].view(0)});
    touch_any_page(connection);
  });
  return found;
}

Fed feed_invalidations(Connection& connection) {
  constexpr int kScanned = 5000;
  // A fan-out stops short of this, so it cannot keep an invalidation waiting.
  constexpr int kShortBacklog = 25'000;
  // The nth page of an invalidation counts as if it had this many more requests a week, divided by n. So the
  // first pages of each go ahead of a long backlog, and of the later pages of any other.
  constexpr double kHeadStart = 1e6;
  // A first render in flight began before the invalidation too, so leased_at stands in for rendered_from.
  const Rows rows = connection.query(R"(
    WITH behind AS MATERIALIZED (
      SELECT site FROM (SELECT DISTINCT site FROM invalidations WHERE NOT fed AND handed >= $3) i
      WHERE EXISTS (SELECT FROM targets WHERE site = i.site AND backlog_rank IS NOT NULL ORDER BY backlog_rank DESC OFFSET $2)
    ), next AS (
      SELECT * FROM invalidations WHERE NOT fed AND (handed < $3 OR site NOT IN (TABLE behind))
      ORDER BY id LIMIT 1 FOR UPDATE
    ), scanned AS (
      SELECT id FROM targets
      WHERE EXISTS (SELECT FROM next) AND id >= (SELECT coalesce(fed_to + 1, -9223372036854775808) FROM next)
      ORDER BY id LIMIT $1
    ), covered AS (
      SELECT t.id, t.site, demand_now(demand, asked_at) AS demand, handed FROM targets t, next
      WHERE t.id = ANY(ARRAY(SELECT id FROM scanned)) AND starts_with(url, prefix) AND NOT not_html
        AND coalesce(rendered_from, leased_at) < created_at
      ORDER BY t.id FOR NO KEY UPDATE OF t
    ), ranked AS (
      UPDATE targets t
      SET backlog_rank = greatest(backlog_rank, c.demand + CASE WHEN n <= $3 THEN $4::real / n ELSE 0 END),
          backlog_at = greatest(backlog_at, (SELECT created_at FROM next))
      FROM (SELECT *, handed + row_number() OVER (ORDER BY demand DESC) AS n FROM covered) c
      WHERE t.id = c.id AND t.id = ANY(ARRAY(SELECT id FROM covered))
    )
    UPDATE invalidations i
    SET fed_to = (SELECT max(id) FROM scanned), fed = (SELECT count(*) FROM scanned) < $1,
        handed = i.handed + (SELECT count(*) FROM covered), site = coalesce(i.site, (SELECT min(site) FROM covered))
    FROM next WHERE i.id = next.id RETURNING next.handed < least($3, i.handed))",
                                     {kScanned, kShortBacklog, kPagesAhead, kHeadStart});
  return rows.empty() ? Fed::nothing : rows[0].boolean(0) ? Fed::pages_ahead : Fed::some;
}

void forget_invalidations(Connection& connection) {
  // For an hour it can be undone without an error, even if it has nothing left to do.
  connection.query(R"(
    DELETE FROM invalidations
    WHERE fed AND created_at < now() - interval '1 hour'
      AND NOT EXISTS (SELECT FROM targets WHERE starts_with(url, prefix) AND rendered_from < created_at AND NOT not_html))");
}

}  // namespace prerenderd::storage
