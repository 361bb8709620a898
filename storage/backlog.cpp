#include "storage/backlog.h"

#include "scheduler/source/source.h"

namespace prerenderd::storage {

std::size_t trigger(Connection& connection, std::span<const TargetId> targets, bool budgeted) {
  const Rows rows = connection.query(R"(
    WITH triggered AS (
      UPDATE targets
      SET backlog_rank = NULL, backlog_at = NULL,
          priority = greatest(priority, 1 + demand_now(demand, asked_at), 1 + backlog_rank),
          due_at = CASE WHEN lease_expires_at > now() THEN due_at ELSE least(due_at, now()) END,
          requeue = requeue OR coalesce(lease_expires_at > now() AND (generation > lease_generation OR backlog_at > leased_at), false)
      WHERE id IN (SELECT id FROM targets WHERE id = ANY($1::bigint[]) AND backlog_rank IS NOT NULL
                   ORDER BY id FOR NO KEY UPDATE)
      RETURNING id
    ), spent AS (
      UPDATE sweep SET triggered = triggered + (SELECT count(*) FROM triggered) WHERE $2
    )
    SELECT count(*) FROM triggered)",
                                     {Param::array(targets), budgeted});
  return rows[0].integer(0);
}

DrainWork find_drain_work(Connection& connection) {
  const Rows rows = connection.query(R"(
    SELECT (SELECT min(id) FROM sources WHERE fan_out_from IS NOT NULL) IS NOT NULL,
           EXISTS (SELECT FROM invalidations WHERE NOT fed), (SELECT min(site) FROM targets WHERE backlog_rank IS NOT NULL) IS NOT NULL,
           EXISTS (SELECT FROM distrusted_routes WHERE apply_from IS NOT NULL),
           EXISTS (SELECT FROM suspicions WHERE released))");
  return {rows[0].boolean(0), rows[0].boolean(1), rows[0].boolean(2), rows[0].boolean(3), rows[0].boolean(4)};
}

std::vector<Detection> read_backlog(Connection& connection, std::span<const SiteId> sites, std::size_t each) {
  std::vector<Detection> backlog;
  for (const Row& row : connection.query(R"(
         SELECT id, CASE WHEN cardinality($1::bigint[]) = 1 THEN backlog_rank
                         ELSE 1.0 / row_number() OVER (PARTITION BY k.site ORDER BY backlog_rank DESC) END
         FROM unnest($1::bigint[]) AS k(site), LATERAL (
           SELECT id, backlog_rank FROM targets WHERE site = k.site AND backlog_rank IS NOT NULL
           ORDER BY backlog_rank DESC LIMIT $2) head
         ORDER BY 2 DESC)",
                                         {Param::array(sites), each})) {
    backlog.push_back({.target = row.as<TargetId>(0), .demand = static_cast<float>(row.real(1))});
  }
  return backlog;
}

int triggered_in_pass(Connection& connection) {
  return connection.query("SELECT least(triggered, 2e9)::int FROM sweep")[0].as<int>(0);
}

void hint_targets(Connection& connection, std::span<const TargetId> targets) {
  const Param ids = Param::array(targets);
  connection.transaction([&] {
    // A locked source is being probed or rendered right now, which serves the hint.
    connection.query(R"(
      UPDATE sources SET lane = $2, due_at = now()
      WHERE id IN (SELECT id FROM sources
                   WHERE id IN (SELECT source_id FROM baselines WHERE target_id = ANY($1::bigint[]))
                   FOR NO KEY UPDATE SKIP LOCKED))",
                     {ids, ProbeLane::urgent});
    // Learned sources speak for a page only if they are all that it read, and all of them work.
    connection.query(R"(
      UPDATE targets SET backlog_rank = demand_now(demand, asked_at), backlog_at = now()
      WHERE id IN (SELECT id FROM targets t
                   WHERE id = ANY($1::bigint[]) AND (rendered_at IS NOT NULL OR lease IS NOT NULL)
                     AND (SELECT bool_and(s.failures = 0 AND (s.ailment IS NULL OR s.probed_at IS NULL))
                                 AND (bool_or(s.rule IS NOT NULL)
                                      OR NOT EXISTS (SELECT FROM snapshots WHERE target_id = t.id AND gaps IS NOT NULL))
                          FROM baselines b JOIN sources s ON s.id = b.source_id WHERE b.target_id = t.id) IS NOT TRUE
                   ORDER BY id FOR NO KEY UPDATE))",
                     {ids});
  });
}

std::vector<TargetId> feed_released(Connection& connection) {
  constexpr int kTargets = 2000;
  return connection
      .query(R"(
    WITH next AS MATERIALIZED (
      SELECT id FROM suspicions s JOIN targets t ON t.id = target_id WHERE released
      LIMIT $1 FOR NO KEY UPDATE OF t, s SKIP LOCKED
    ), fed AS (
      UPDATE suspicions SET released = false WHERE target_id IN (SELECT id FROM next)
    )
    UPDATE targets SET backlog_rank = demand_now(demand, asked_at), backlog_at = now()
    WHERE id IN (SELECT id FROM next) RETURNING id)",
             {kTargets})
      .ids<TargetId>();
}

}  // namespace prerenderd::storage
