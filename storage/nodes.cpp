#include "storage/nodes.h"

namespace prerenderd::storage {

ClusterView beat(Connection& connection, const Heartbeat& heartbeat) {
  const Rows rows = connection.query(R"(
    WITH seen AS (
      INSERT INTO nodes (id, name, version, roles) VALUES ($1, $2, $3, $4)
      ON CONFLICT (id) DO UPDATE SET seen_at = now()
    ), held AS (
      UPDATE singletons SET node_id = $1, expires_at = now() + $6::interval
      WHERE role = ANY($5::text[]) AND (node_id = $1 OR expires_at < now())
      RETURNING role
    )
    SELECT EXISTS (SELECT FROM held WHERE role = 'ingest'), EXISTS (SELECT FROM held WHERE role = 'probe'),
           paused, 1 + (SELECT count(*) FROM nodes WHERE id <> $1 AND seen_at > now() - $6::interval),
           EXISTS (SELECT FROM canaries WHERE tripped), 
           (SELECT date_part('epoch', min(coalesce(retry_at, now())) - now()) FROM sites WHERE removed_at IS NULL)
    FROM cluster)",
                                     {heartbeat.node_id, heartbeat.name, PRERENDERD_VERSION, heartbeat.roles,
                                      Param::array(heartbeat.wanted), heartbeat.lease});
  const Row row = rows[0];
  return {row.boolean(0), row.boolean(1), row.boolean(2), row.as<int>(3), row.boolean(4), row.duration(5)};
}

void leave_cluster(Connection& connection, std::int64_t node_id) {
  connection.query(R"(
    WITH gone AS (DELETE FROM nodes WHERE id = $1)
    UPDATE singletons SET node_id = NULL, expires_at = '-infinity' WHERE node_id = $1)",
                   {node_id});
}

void forget_nodes(Connection& connection) {
  connection.script("DELETE FROM nodes; UPDATE singletons SET node_id = NULL, expires_at = '-infinity'");
}

void set_paused(Connection& connection, bool paused) {
  connection.query("UPDATE cluster SET paused = $1", {paused});
}

void notify(Connection& connection, const std::string& channel, const std::string& payload) {
  connection.query("SELECT pg_notify($1, $2)", {channel, payload});
}

std::optional<Seconds> reserve_share(Connection& connection, const ShareRequest& request) {
  // A new rate forgets what the old one reserved, which at a tiny rate may be months.
  const Rows rows = connection.query(
      R"(
    INSERT INTO origin_shares AS o (origin, share, rate, free_at)
    VALUES ($1, $2, $3, now() + make_interval(secs => $4))
    ON CONFLICT (origin, share) DO UPDATE
    SET rate = $3,
        free_at = greatest(now(), CASE WHEN o.rate = $3 THEN o.free_at ELSE least(o.free_at, now() + $5::interval) END)
                  + make_interval(secs => $4)
    WHERE o.free_at <= now() + $5::interval OR o.rate <> $3
    RETURNING date_part('epoch', free_at - clock_timestamp()) - $4)",
      {request.origin, request.share, request.rate, request.length.count(), request.patience});
  return rows.empty() ? std::nullopt : std::optional(Seconds(rows[0].real(0)));
}

void pause_origin(Connection& connection, const std::string& origin, Duration pause) {
  connection.query(R"(
    INSERT INTO origin_shares AS o (origin, share, rate, free_at)
    SELECT $1, n, coalesce((SELECT max(rate) FROM origin_shares WHERE origin = $1), 0), now() + $2::interval
    FROM generate_series(0, 2) n
    ON CONFLICT (origin, share) DO UPDATE SET free_at = greatest(o.free_at, excluded.free_at))",
                   {origin, pause});
}

}  // namespace prerenderd::storage
