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

bool feed_invalidations(Connection& connection) {
  constexpr int kScanned = 5000;
  constexpr int kShortBacklog = 5000;
  // A first render in flight began before the invalidation too, so leased_at stands in for rendered_from.
  const Rows rows = connection.query(R"(
    WITH next AS (
      SELECT * FROM invalidations
      WHERE NOT fed AND (SELECT count(*) FROM (SELECT FROM targets WHERE backlog_rank IS NOT NULL
                                               ORDER BY backlog_rank DESC LIMIT $2) b) < $2
      ORDER BY id LIMIT 1 FOR UPDATE
    ), scanned AS (
      SELECT id FROM targets
      WHERE EXISTS (SELECT FROM next) AND id >= (SELECT coalesce(fed_to + 1, -9223372036854775808) FROM next)
      ORDER BY id LIMIT $1
    ), handed AS (
      UPDATE targets
      SET backlog_rank = demand_now(demand, asked_at), backlog_at = greatest(backlog_at, (SELECT created_at FROM next))
      WHERE id IN (SELECT t.id FROM targets t, next
                   WHERE t.id = ANY(ARRAY(SELECT id FROM scanned)) AND starts_with(url, prefix) AND NOT not_html
                     AND coalesce(rendered_from, leased_at) < created_at
                   ORDER BY t.id FOR NO KEY UPDATE OF t)
    )
    UPDATE invalidations SET fed_to = (SELECT max(id) FROM scanned), fed = (SELECT count(*) FROM scanned) < $1
    WHERE id = (SELECT id FROM next) RETURNING id)",
                                     {kScanned, kShortBacklog});
  return !rows.empty();
}

void forget_invalidations(Connection& connection) {
  // For an hour it can be undone without an error, even if it has nothing left to do.
  connection.query(R"(
    DELETE FROM invalidations
    WHERE fed AND created_at < now() - interval '1 hour'
      AND NOT EXISTS (SELECT FROM targets WHERE starts_with(url, prefix) AND rendered_from < created_at AND NOT not_html))");
}

}  // namespace prerenderd::storage
