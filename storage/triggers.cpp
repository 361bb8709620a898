#include "storage/triggers.h"

namespace prerenderd::storage {

std::size_t trigger(Connection& connection, std::span<const TargetId> targets, bool budgeted) {
  const Rows rows = connection.query(R"(
    WITH triggered AS (
      UPDATE targets
      SET backlog_rank = NULL, backlog_at = NULL, priority = greatest(priority, 1 + demand_now(demand, asked_at)),
          due_at = CASE WHEN lease_expires_at > now() THEN due_at ELSE least(due_at, now()) END,
          requeue = requeue OR coalesce(lease_expires_at > now() AND (generation > lease_generation OR backlog_at > leased_at), false)
      WHERE id IN (SELECT id FROM targets WHERE id = ANY($1::bigint[]) AND backlog_rank IS NOT NULL
                   ORDER BY id FOR NO KEY UPDATE)
      RETURNING id
    ), baselined AS (
      UPDATE baselines SET version = noticed WHERE target_id IN (SELECT id FROM triggered) AND version < noticed
    ), spent AS (
      UPDATE sweep SET triggered = triggered + (SELECT count(*) FROM triggered) WHERE $2
    )
    SELECT count(*) FROM triggered)",
                                     {Param::array(targets), budgeted});
  return rows[0].integer(0);
}

DrainWork find_drain_work(Connection& connection) {
  const Rows rows = connection.query(R"(
    SELECT (SELECT min(id) FROM sources WHERE spread_from IS NOT NULL) IS NOT NULL,
           EXISTS (SELECT FROM invalidations WHERE NOT fed), (SELECT max(backlog_rank) FROM targets) IS NOT NULL,
           EXISTS (SELECT FROM distrusted_routes WHERE apply_from IS NOT NULL))");
  return {rows[0].boolean(0), rows[0].boolean(1), rows[0].boolean(2), rows[0].boolean(3)};
}

std::vector<Detection> read_backlog(Connection& connection, std::size_t limit) {
  std::vector<Detection> backlog;
  for (const Row& row : connection.query("SELECT id, backlog_rank FROM targets WHERE backlog_rank IS NOT "
                                         "NULL ORDER BY backlog_rank DESC LIMIT $1",
                                         {limit})) {
    backlog.push_back({.target = row.as<TargetId>(0), .demand = static_cast<float>(row.real(1))});
  }
  return backlog;
}

int triggered_in_pass(Connection& connection) {
  return connection.query("SELECT least(triggered, 2e9)::int FROM sweep")[0].as<int>(0);
}

}  // namespace prerenderd::storage
