#include "storage/outcomes.h"

namespace prerenderd::storage {

std::unordered_map<TargetId, Held> lock_leases(Connection& connection,
                                               std::span<const Result* const> results) {
  std::unordered_map<TargetId, Held> held;
  for (const Row& row :
       connection.query(R"(
         SELECT id, lease, date_part('epoch', date_trunc('milliseconds', leased_at)), attempts,
                priority = 0 AND attempts = 1 AND generation = rendered_generation AND backlog_rank IS NULL,
                tied, verified, probed_before, date_part('epoch', now() - rendered_at),
                CASE WHEN generation = lease_generation THEN date_part('epoch', now() - detected_at) END,
                coalesce(failure, '')
         FROM targets WHERE id = ANY($1::bigint[]) AND lease_expires_at > now() ORDER BY id FOR NO KEY UPDATE)",
                        {Param::array(results, [](const Result* result) { return result->lease.target; })})) {
    held[row.as<TargetId>(0)] = {row.integer(1),
                                 WallTime(row.duration(2)),
                                 row.as<int>(3),
                                 row.boolean(4),
                                 row.boolean(5),
                                 row.boolean(6),
                                 row.boolean(7),
                                 row.duration(8),
                                 row.null(9) ? std::nullopt : std::optional(row.duration(9)),
                                 row.text(10)};
  }
  return held;
}

// A change, refresh or hint that came after the lease was taken is not covered by its result.
// A junk URL, unlisted and gone, gets no routine render for a week unless a crawler asks again.
void write_successes(Connection& connection, const std::vector<Success>& successes, StoredResults& stored) {
  if (successes.empty()) return;
  const Rows rows = connection.query(
      R"(
    WITH done AS (
      SELECT r.*, generation > lease_generation OR r.behind AS outdated,
             r.behind OR (backlog_rank IS NOT NULL AND (generation > lease_generation OR backlog_at > leased_at)) AS waits
      FROM unnest($1::bigint[], $2::int[], $3::bigint[], $4::boolean[], $5::boolean[], $6::boolean[], $7::boolean[],
                  $8::boolean[]) AS r(id, routine_s, route, tied, gone, not_html, behind, withholds)
      JOIN targets USING (id) WHERE id = ANY($1::bigint[])
    )
    UPDATE targets t
    SET lease = NULL, lease_expires_at = NULL, attempts = 0, failure = NULL, failed_at = NULL,
        rendered_from = leased_at, rendered_at = now(), rendered_generation = lease_generation,
        generation = generation + behind::int,
        withheld_generation = CASE WHEN withholds THEN generation + 1 ELSE withheld_generation END,
        detected_at = CASE WHEN outdated THEN coalesce(detected_at, now()) END,
        backlog_rank = CASE WHEN waits THEN demand_now(demand, asked_at) END,
        backlog_at = CASE WHEN waits THEN coalesce(backlog_at, now()) END,
        due_at = now() + make_interval(secs => CASE WHEN requeue THEN 0
                                                    WHEN gone AND NOT listed THEN greatest(d.routine_s, 604800)
                                                    ELSE d.routine_s END),
        priority = CASE WHEN requeue THEN priority ELSE 0 END, requeue = false,
        interval_s = d.routine_s, routine_s = d.routine_s, route = d.route, tied = d.tied, verified = false,
        gone_since = CASE WHEN gone THEN coalesce(gone_since, now()) END, not_html = d.not_html
    FROM done d WHERE t.id = d.id
    RETURNING due_at <= now(), waits)",
      {Param::array(successes, &Success::target), Param::array(successes, &Success::routine_seconds),
       Param::array(successes, &Success::route), Param::array(successes, &Success::tied),
       Param::array(successes, &Success::gone), Param::array(successes, &Success::not_html),
       Param::array(successes, [](const Success& success) { return success.sources.behind; }),
       Param::array(successes, [](const Success& success) { return success.sources.withholds; })});
  for (const Row& row : rows) {
    stored.due_again = stored.due_again || row.boolean(0);
    stored.backlog_grew = stored.backlog_grew || row.boolean(1);
  }
}

// A retry leaves the urgent lane, where an outage would pile up rows that every claim must pass.
// A short interval keeps a page with no good snapshot ahead of routine work all the same.
void write_failures(Connection& connection, const std::vector<Failure>& failures) {
  if (failures.empty()) return;
  connection.query(R"(
    UPDATE targets t
    SET lease = NULL, lease_expires_at = NULL, failure = reason, failed_at = now(),
        due_at = CASE WHEN requeue THEN now() ELSE now() + delay END,
        interval_s = CASE WHEN rendered_at IS NULL OR generation > rendered_generation THEN 60 ELSE interval_s END,
        priority = CASE WHEN requeue THEN priority ELSE 0 END, requeue = false
    FROM unnest($1::bigint[], $2::interval[], $3::text[]) AS f(id, delay, reason) WHERE t.id = f.id)",
                   {Param::array(failures, &Failure::target), Param::array(failures, &Failure::delay),
                    Param::array(failures, &Failure::reason)});
}

void distrust(Connection& connection, const std::set<std::string>& routes) {
  if (routes.empty()) return;
  connection.query(R"(
    INSERT INTO distrusted_routes AS d (route, name, apply_from)
    SELECT route, name, -9223372036854775808 FROM unnest($1::bigint[], $2::text[]) AS r(route, name)
    ON CONFLICT (route) DO UPDATE SET missed = d.missed + 1, missed_at = now())",
                   {Param::array(routes, stable_hash), Param::array(routes)});
}

}  // namespace prerenderd::storage
