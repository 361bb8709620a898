#include "storage/claims.h"

namespace prerenderd::storage {
namespace {

// A lease moves due_at to its expiry, so an expired one is simply due again and needs no reaper.
// A page with no snapshot (interval 0) is worse off than one with an ageing snapshot: its lateness is
// measured against an hour.
constexpr std::string_view kClaim = R"(
  WITH RECURSIVE room AS (
    SELECT CASE WHEN paused OR retry_at > now() THEN 0 ELSE $1::int END AS n, retry_at FROM cluster, sites WHERE id = $7
  ), intervals(s) AS (
    SELECT min(interval_s) FROM targets WHERE site = $7
    UNION ALL
    SELECT (SELECT min(interval_s) FROM targets WHERE site = $7 AND interval_s > s) FROM intervals WHERE s IS NOT NULL
  ), urgent AS (
    SELECT id, priority, due_at FROM targets WHERE site = $7 AND priority > 0 AND priority >= $5::real AND due_at <= now()
    ORDER BY priority DESC, due_at LIMIT (SELECT n FROM room) FOR NO KEY UPDATE SKIP LOCKED
  ), routine_room AS (
    SELECT CASE WHEN $5::real > 0 THEN 0 ELSE least(n, greatest($2::int, n - (SELECT count(*) FROM urgent))) END AS n
    FROM room
  ), routine AS (
    SELECT id, date_part('epoch', now() - due_at) / coalesce(nullif(s, 0), 3600) AS lateness
    FROM intervals, LATERAL (
      SELECT id, due_at FROM targets
      WHERE site = $7 AND interval_s = s AND due_at <= now() AND id NOT IN (SELECT id FROM urgent)
      ORDER BY due_at LIMIT (SELECT n FROM routine_room) FOR NO KEY UPDATE SKIP LOCKED) due
    ORDER BY lateness DESC LIMIT (SELECT n FROM routine_room)
  ), warm AS (
    SELECT id, due_at FROM targets
    WHERE site = $7 AND interval_s = 0 AND due_at > now() AND attempts = 0 AND listed
    ORDER BY due_at
    LIMIT (SELECT greatest(0, least($3::int, n - (SELECT count(*) FROM urgent) - (SELECT count(*) FROM routine))) FROM room)
    FOR NO KEY UPDATE SKIP LOCKED
  ), chosen AS (
    SELECT * FROM (
      SELECT id, 0 AS lane, row_number() OVER (ORDER BY priority DESC, due_at) AS place, priority >= $6::real AS kept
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
    RETURNING t.id, t.lease, t.url, t.lease_expires_at, t.priority
  )
  SELECT id, lease, url, date_part('epoch', lease_expires_at), lane, place, NULL, priority
  FROM leased JOIN chosen USING (id)
  UNION ALL
  SELECT NULL, NULL, NULL,
         date_part('epoch', CASE WHEN retry_at > now() THEN retry_at ELSE (
           SELECT min((SELECT min(due_at) FROM targets WHERE site = $7 AND interval_s = s AND due_at > now())) FROM intervals) END - now()),
         3, 0,
         (SELECT true FROM targets WHERE site = $7 AND interval_s = 0 AND due_at > now() AND attempts = 0 AND listed
          ORDER BY due_at LIMIT 1),
         NULL
  FROM room WHERE n > (SELECT count(*) FROM chosen) OR retry_at > now()
  ORDER BY 5, 6)";

constexpr int kWarmLane = 2;

// The rows of the good leases among $1 and $2, locked in order.
const std::string kLockLeased = R"(
  id IN (SELECT t.id FROM targets t JOIN unnest($1::bigint[], $2::bigint[]) AS k(id, lease) USING (id, lease)
         WHERE lease_expires_at > now() ORDER BY t.id FOR NO KEY UPDATE OF t)";
const std::string kLeased = kLockLeased + ")";

Lease lease_of(const Row& row, int priority_column) {
  return {{row.as<TargetId>(0), row.integer(1)},
          row.text(2),
          row.time(3).value_or(WallTime{}),
          row.real(priority_column)};
}

std::vector<Lease> leases_of(const Rows& rows) {
  std::vector<Lease> leases;
  for (const Row& row : rows) leases.push_back(lease_of(row, 4));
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
  const Connection::KeepPlans keep(connection);
  Claim claimed;
  for (const Row& row :
       connection.query(kClaim, {request.limit, request.routine_share, request.warm, request.lease,
                                 request.least_priority, priority::kAwaited, request.site})) {
    if (row.null(0)) {
      if (!row.null(3)) claimed.next_due = row.duration(3);
      claimed.more_to_warm = row.boolean(6);
    } else {
      claimed.leases.push_back(lease_of(row, 7));
      claimed.warm += row.integer(4) == kWarmLane ? 1 : 0;
    }
  }
  return claimed;
}

void offer_trial(Connection& connection, SiteId site) {
  // A small site may have no page near a random id, and then has few enough to choose among directly.
  connection.query(R"(
    WITH start AS MATERIALIZED (SELECT ((random() * 2 - 1) * 9e18)::bigint AS id FROM cluster WHERE NOT paused)
    UPDATE targets SET due_at = now(), priority = greatest(priority, $1::real)
    WHERE attempts = 0 AND EXISTS (SELECT FROM start) AND id = (
      SELECT id FROM ((SELECT id, site, attempts FROM targets WHERE id >= (SELECT id FROM start) ORDER BY id LIMIT 1000)
                      UNION ALL
                      (SELECT * FROM (SELECT id, site, attempts FROM targets WHERE site = $2 LIMIT 1000) few ORDER BY random())) near
      WHERE attempts = 0 AND site = $2 LIMIT 1))",
                   {priority::kTrial, site});
}

std::vector<Lease> find_leases(Connection& connection, std::span<const LeaseToken> tokens) {
  return leases_of(connection.query(R"(
    SELECT id, lease, url, date_part('epoch', lease_expires_at), priority
    FROM targets JOIN unnest($1::bigint[], $2::bigint[]) AS k(id, lease) USING (id, lease)
    WHERE lease_expires_at > now())",
                                    {ids(tokens), secrets(tokens)}));
}

std::vector<Lease> renew_leases(Connection& connection, std::span<const LeaseToken> tokens, Duration lease,
                                Locked locked) {
  return leases_of(
      connection.query(R"(
    UPDATE targets
    SET due_at = now() + $3::interval + (due_at - lease_expires_at), lease_expires_at = now() + $3::interval
    WHERE)" + (locked == Locked::skip ? kLockLeased + " SKIP LOCKED)" : kLeased) +
                           " RETURNING id, lease, url, date_part('epoch', lease_expires_at), priority",
                       {ids(tokens), secrets(tokens), lease}));
}

void restart_leases(Connection& connection, std::span<const LeaseToken> tokens) {
  connection.query(R"(
    UPDATE targets SET leased_at = now(), lease_generation = generation, requeue = false, probed_before = true
    WHERE)" + kLeased,
                   {ids(tokens), secrets(tokens)});
}

void release_leases(Connection& connection, std::span<const LeaseToken> tokens,
                    const std::optional<std::string>& failure) {
  connection.query(R"(
    UPDATE targets
    SET lease = NULL, lease_expires_at = NULL, due_at = now(), attempts = attempts - 1,
        failure = coalesce($3, failure), failed_at = CASE WHEN $3 IS NULL THEN failed_at ELSE now() END
    WHERE)" + kLeased,
                   {ids(tokens), secrets(tokens), failure});
}

void set_aside(Connection& connection, std::span<const LeaseToken> tokens, Duration delay) {
  connection.query(R"(
    UPDATE targets
    SET lease = NULL, lease_expires_at = NULL, due_at = now() + $3::interval, interval_s = greatest(interval_s, 60),
        priority = 0, requeue = false, attempts = 0, failure = NULL, failed_at = NULL
    WHERE)" + kLeased,
                   {ids(tokens), secrets(tokens), delay});
}

void make_due(Connection& connection, std::span<const TargetId> targets, Urgency urgency) {
  // The caller's view may be a moment old, so a page that has been rendered since is left alone too.
  connection.query(R"(
    WITH wanted AS (
      SELECT id, coalesce(lease_expires_at > now(), false) AS leased,
             CASE WHEN $2 THEN $3::real ELSE 1 + demand_now(demand, asked_at) END AS priority,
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
                   {Param::array(targets), urgency == Urgency::awaited, priority::kAwaited});
}

void refresh_targets(Connection& connection, std::span<const UrlKey> keys) {
  connection.query(
      R"(
    INSERT INTO targets AS t (id, url, site, due_at, priority, listed, unlisted_at)
    SELECT k.*, now(), 1, false, now() FROM unnest($1::bigint[], $2::text[], $3::bigint[]) AS k(id, url, site) ORDER BY id
    ON CONFLICT (id) DO UPDATE
    SET priority = greatest(t.priority, 1 + demand_now(t.demand, t.asked_at)),
        due_at = CASE WHEN t.lease_expires_at > now() THEN t.due_at ELSE least(t.due_at, now()) END,
        requeue = coalesce(t.lease_expires_at > now(), false),
        unlisted_at = CASE WHEN NOT t.listed THEN now() END)",
      {Param::array(keys, &UrlKey::id), Param::array(keys, &UrlKey::url), Param::array(keys, &UrlKey::site)});
}

void render_a_page_of(Connection& connection, SourceId source) {
  connection.query(R"(
    UPDATE targets SET due_at = least(due_at, now()), priority = greatest(priority, $2::real)
    WHERE id = (SELECT t.id FROM baselines JOIN targets t ON t.id = target_id
                WHERE source_id = $1 AND attempts = 0 LIMIT 1 FOR NO KEY UPDATE OF t SKIP LOCKED))",
                   {source, priority::kWitness});
}

void pause_claims(Connection& connection, SiteId site, Duration pause) {
  connection.query("UPDATE sites SET retry_at = greatest(retry_at, now() + $2::interval) WHERE id = $1",
                   {site, pause});
}

}  // namespace prerenderd::storage
