#include "storage/leases.h"

namespace prerenderd::storage {
namespace {

// A lease moves due_at to its expiry, so an expired one is simply due again and needs no reaper.
// A page with no snapshot (interval 0) is worse off than one with an ageing snapshot: its lateness is
// measured against an hour.
constexpr std::string_view kClaim = R"(
  WITH RECURSIVE room AS (
    SELECT CASE WHEN paused THEN 0 ELSE $1::int END AS n FROM cluster
  ), intervals(s) AS (
    SELECT min(interval_s) FROM targets
    UNION ALL
    SELECT (SELECT min(interval_s) FROM targets WHERE interval_s > s) FROM intervals WHERE s IS NOT NULL
  ), urgent AS (
    SELECT id, priority, due_at FROM targets WHERE priority > 0 AND priority >= $5::real AND due_at <= now()
    ORDER BY priority DESC, due_at LIMIT (SELECT n FROM room) FOR NO KEY UPDATE SKIP LOCKED
  ), routine_room AS (
    SELECT CASE WHEN $5::real > 0 THEN 0 ELSE least(n, greatest($2::int, n - (SELECT count(*) FROM urgent))) END AS n
    FROM room
  ), routine AS (
    SELECT id, date_part('epoch', now() - due_at) / coalesce(nullif(s, 0), 3600) AS lateness
    FROM intervals, LATERAL (
      SELECT id, due_at FROM targets
      WHERE interval_s = s AND due_at <= now() AND id NOT IN (SELECT id FROM urgent)
      ORDER BY due_at LIMIT (SELECT n FROM routine_room) FOR NO KEY UPDATE SKIP LOCKED) due
    ORDER BY lateness DESC LIMIT (SELECT n FROM routine_room)
  ), warm AS (
    SELECT id, due_at FROM targets
    WHERE interval_s = 0 AND due_at > now() AND attempts = 0 AND listed
    ORDER BY due_at
    LIMIT (SELECT greatest(0, least($3::int, n - (SELECT count(*) FROM urgent) - (SELECT count(*) FROM routine))) FROM room)
    FOR NO KEY UPDATE SKIP LOCKED
  ), chosen AS (
    SELECT * FROM (
      SELECT id, 0 AS lane, row_number() OVER (ORDER BY priority DESC, due_at) AS place, priority >= 1e9 AS kept
      FROM urgent
      UNION ALL
      SELECT id, 1, row_number() OVER w, lateness > 0.1 AND row_number() OVER w <= $2::int
      FROM routine WINDOW w AS (ORDER BY lateness DESC)
      UNION ALL
      SELECT id, 2, row_number() OVER (ORDER BY due_at), false FROM warm) candidates
    ORDER BY kept DESC, lane, place LIMIT $1::int
  ), leased AS (
    UPDATE targets t
    SET lease = (random() * 9e18)::bigint, leased_at = now(), lease_expires_at = now() + $4::interval,
        due_at = now() + $4::interval + CASE WHEN attempts = 0 THEN interval '0'
                                             ELSE interval '5 seconds' * 2 ^ least(attempts, 10) END,
        lease_generation = generation, attempts = least(attempts + 1, 1000), requeue = false, probed_before = false
    WHERE t.id = ANY(ARRAY(SELECT id FROM chosen))
    RETURNING t.id, t.lease, t.url, t.lease_expires_at
  )
  SELECT id, lease, url, date_part('epoch', lease_expires_at), lane, place, NULL FROM leased JOIN chosen USING (id)
  UNION ALL
  SELECT NULL, NULL, NULL,
         (SELECT date_part('epoch', min((SELECT min(due_at) FROM targets WHERE interval_s = s AND due_at > now())) - now())
          FROM intervals),
         3, 0,
         (SELECT true FROM targets WHERE interval_s = 0 AND due_at > now() AND attempts = 0 AND listed
          ORDER BY due_at LIMIT 1)
  FROM room WHERE n > (SELECT count(*) FROM chosen)
  ORDER BY 5, 6)";

constexpr int kWarmLane = 2;

// The rows of the good leases among $1 and $2, locked in order.
const std::string kHeld = R"(
  id IN (SELECT t.id FROM targets t JOIN unnest($1::bigint[], $2::bigint[]) AS k(id, lease) USING (id, lease)
         WHERE lease_expires_at > now() ORDER BY t.id FOR NO KEY UPDATE OF t))";

Lease lease_of(const Row& row) {
  return {{row.as<TargetId>(0), row.integer(1)}, row.text(2), row.time(3).value_or(WallTime{})};
}

std::vector<Lease> leases_of(const Rows& rows) {
  std::vector<Lease> leases;
  for (const Row& row : rows) leases.push_back(lease_of(row));
  return leases;
}

Param ids(std::span<const LeaseToken> tokens) {
  return Param::array(tokens, &LeaseToken::target);
}

Param secrets(std::span<const LeaseToken> tokens) {
  return Param::array(tokens, &LeaseToken::secret);
}

}  // namespace

Claim claim(Connection& connection, const ClaimRequest& request) {
  Claim claimed;
  for (const Row& row : connection.query(kClaim, {request.limit, request.routine_share, request.warm,
                                                  request.lease, request.awaited_only ? 1e9 : 0.0})) {
    if (row.null(0)) {
      if (!row.null(3)) claimed.next_due = row.duration(3);
      claimed.more_to_warm = row.boolean(6);
    } else {
      claimed.leases.push_back(lease_of(row));
      claimed.warm += row.integer(4) == kWarmLane ? 1 : 0;
    }
  }
  return claimed;
}

void offer_trial(Connection& connection) {
  connection.query(R"(
    WITH start AS MATERIALIZED (SELECT ((random() * 2 - 1) * 9e18)::bigint AS id FROM cluster WHERE NOT paused)
    UPDATE targets SET due_at = now(), priority = greatest(priority, 0.5)
    WHERE attempts = 0 AND id = (
      SELECT id FROM ((SELECT id, attempts FROM targets WHERE id >= (SELECT id FROM start) ORDER BY id LIMIT 1000)
                      UNION ALL
                      (SELECT id, attempts FROM targets WHERE id < (SELECT id FROM start) ORDER BY id LIMIT 1000)) near
      WHERE attempts = 0 LIMIT 1))");
}

std::vector<Lease> find_leases(Connection& connection, std::span<const LeaseToken> tokens) {
  return leases_of(connection.query(R"(
    SELECT id, lease, url, date_part('epoch', lease_expires_at)
    FROM targets JOIN unnest($1::bigint[], $2::bigint[]) AS k(id, lease) USING (id, lease)
    WHERE lease_expires_at > now())",
                                    {ids(tokens), secrets(tokens)}));
}

std::vector<Lease> renew_leases(Connection& connection, std::span<const LeaseToken> tokens, Duration lease) {
  return leases_of(connection.query(R"(
    UPDATE targets
    SET due_at = now() + $3::interval + (due_at - lease_expires_at), lease_expires_at = now() + $3::interval
    WHERE)" + kHeld + " RETURNING id, lease, url, date_part('epoch', lease_expires_at)",
                                    {ids(tokens), secrets(tokens), lease}));
}

void restart_leases(Connection& connection, std::span<const LeaseToken> tokens) {
  connection.query(R"(
    UPDATE targets SET leased_at = now(), lease_generation = generation, requeue = false, probed_before = true
    WHERE)" + kHeld,
                   {ids(tokens), secrets(tokens)});
}

void release_leases(Connection& connection, std::span<const LeaseToken> tokens,
                    const std::optional<std::string>& failure) {
  connection.query(R"(
    UPDATE targets
    SET lease = NULL, lease_expires_at = NULL, due_at = now(), attempts = attempts - 1,
        failure = coalesce($3, failure), failed_at = CASE WHEN $3 IS NULL THEN failed_at ELSE now() END
    WHERE)" + kHeld,
                   {ids(tokens), secrets(tokens), failure});
}

void set_aside(Connection& connection, std::span<const LeaseToken> tokens, Duration delay) {
  connection.query(R"(
    UPDATE targets
    SET lease = NULL, lease_expires_at = NULL, due_at = now() + $3::interval, interval_s = greatest(interval_s, 60),
        priority = 0, requeue = false, attempts = 0, failure = NULL, failed_at = NULL
    WHERE)" + kHeld,
                   {ids(tokens), secrets(tokens), delay});
}

}  // namespace prerenderd::storage
