#include "storage/schedule.h"

namespace prerenderd::storage {

void make_due(Connection& connection, std::span<const TargetId> targets, Urgency urgency) {
  // The caller's view may be a moment old, so a page that has been rendered since is left alone too.
  connection.query(R"(
    WITH wanted AS (
      SELECT id, coalesce(lease_expires_at > now(), false) AS leased,
             CASE WHEN $2 THEN 1e9 ELSE 1 + demand_now(demand, asked_at) END AS priority,
             (SELECT max(created_at) FROM invalidations WHERE starts_with(url, prefix)) AS invalidated_at
      FROM targets
      WHERE id = ANY($1::bigint[])
        AND NOT (attempts > 0 AND due_at > now() AND coalesce(lease_expires_at <= now(), true))
        AND ($2 OR (priority = 0 AND rendered_at + make_interval(secs => interval_s) <= now()))
      ORDER BY id FOR NO KEY UPDATE
    )
    UPDATE targets t
    SET priority = greatest(t.priority, w.priority),
        due_at = CASE WHEN leased THEN due_at ELSE least(due_at, now()) END,
        requeue = requeue OR (leased AND (generation > lease_generation OR coalesce(invalidated_at > leased_at, false)))
    FROM wanted w
    WHERE t.id = w.id
      AND (leased OR generation > rendered_generation OR coalesce(invalidated_at > rendered_from, false)
           OR coalesce(rendered_at < now() - interval '1 second', true) OR NOT $2))",
                   {Param::array(targets), urgency == Urgency::awaited});
}

void refresh_targets(Connection& connection, std::span<const UrlKey> keys) {
  connection.query(R"(
    INSERT INTO targets AS t (id, url, due_at, priority, listed, unlisted_at)
    SELECT id, url, now(), 1, false, now() FROM unnest($1::bigint[], $2::text[]) AS k(id, url) ORDER BY id
    ON CONFLICT (id) DO UPDATE
    SET priority = greatest(t.priority, 1 + demand_now(t.demand, t.asked_at)),
        due_at = CASE WHEN t.lease_expires_at > now() THEN t.due_at ELSE least(t.due_at, now()) END,
        requeue = coalesce(t.lease_expires_at > now(), false),
        unlisted_at = CASE WHEN NOT t.listed THEN now() END)",
                   {Param::array(keys, &UrlKey::id), Param::array(keys, &UrlKey::url)});
}

}  // namespace prerenderd::storage
