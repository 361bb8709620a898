#include "storage/hints.h"

namespace prerenderd::storage {

void hint_targets(Connection& connection, std::span<const TargetId> targets) {
  const Param ids = Param::array(targets);
  connection.transaction([&] {
    // A locked source is being probed or rendered right now, which serves the hint.
    connection.query(R"(
      UPDATE sources SET due_at = 'epoch'
      WHERE id IN (SELECT id FROM sources
                   WHERE id IN (SELECT source_id FROM baselines WHERE target_id = ANY($1::bigint[]))
                   FOR NO KEY UPDATE SKIP LOCKED))",
                     {ids});
    // Learned sources speak for a page only if they are all that it read, and all of them work.
    connection.query(R"(
      UPDATE targets SET backlog_rank = demand_now(demand, asked_at), backlog_at = now()
      WHERE id IN (SELECT id FROM targets t
                   WHERE id = ANY($1::bigint[]) AND (rendered_at IS NOT NULL OR lease IS NOT NULL)
                     AND (SELECT bool_and((t.tied OR s.rule IS NOT NULL) AND s.failures = 0 AND s.noisy_renders < 3)
                          FROM baselines b JOIN sources s ON s.id = b.source_id WHERE b.target_id = t.id) IS NOT TRUE
                   ORDER BY id FOR NO KEY UPDATE))",
                     {ids});
  });
}

}  // namespace prerenderd::storage
