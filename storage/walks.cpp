#include "storage/walks.h"

#include "scheduler/sitemap/next_walk.h"

namespace prerenderd::storage {
namespace {

void require_current(const Rows& updated) {
  if (updated.affected() == 0) throw Error("a later walk has begun, so this one stops");
}

// Owed durably, because the walk that repeats a crashed one finds its targets already there.
void advance_listings(Connection& connection, WalkNumber walk) {
  connection.query(R"(
    WITH owed AS (UPDATE walk SET owes_listings = false WHERE owes_listings AND number = $1 RETURNING 1)
    UPDATE cluster SET listings = listings + 1 WHERE EXISTS (SELECT FROM owed))",
                   {walk});
}

}  // namespace

std::map<SiteId, Duration> times_until_walks(Connection& connection,
                                             const std::map<SiteId, std::int64_t>& settings) {
  std::map<SiteId, Duration> waits;
  for (const Row& row : connection.query(R"(
         SELECT site, CASE WHEN requested OR settings IS DISTINCT FROM wanted THEN 0 ELSE date_part('epoch', next_at - now()) END
         FROM walk JOIN unnest($1::bigint[], $2::bigint[]) AS k(site, wanted) USING (site))",
                                         {Param::array(settings, [](auto& pair) { return pair.first; }),
                                          Param::array(settings, [](auto& pair) { return pair.second; })})) {
    if (!row.null(1)) waits[row.as<SiteId>(0)] = std::max(row.duration(1), 0ms);
  }
  return waits;
}

WalkNumber begin_walk(Connection& connection, std::int64_t node_id, std::int64_t settings, Duration interval,
                      SiteId site) {
  WalkNumber walk{};
  connection.transaction([&] {
    const Rows begun = connection.query(R"(
      UPDATE walk SET number = nextval('walk_numbers'), node_id = $1, settings = $2, requested = false, started_at = now(),
                      failures = CASE WHEN settings = $2 THEN failures + 1 ELSE 1 END,
                      sitemaps = 0, sitemaps_left = 0, urls = 0, skipped = 0,
                      created = 0, created_soon = 0, unlisted = 0
      WHERE site = $3 RETURNING number, failures)",
                                        {node_id, settings, site});
    walk = begun[0].as<WalkNumber>(0);
    connection.query("UPDATE walk SET next_at = now() + $1::interval WHERE number = $2",
                     {sitemap::wait_after_failure(interval, begun[0].as<int>(1)), walk});
    advance_listings(connection, walk);
  });
  return walk;
}

SiteId site_of(Connection& connection, WalkNumber walk) {
  const Rows rows = connection.query("SELECT site FROM walk WHERE number = $1", {walk});
  require_current(rows);
  return rows[0].as<SiteId>(0);
}

void count_in_walk(Connection& connection, WalkNumber walk, const WalkCounts& more,
                   std::optional<std::size_t> sitemaps_left) {
  require_current(connection.query(R"(
    UPDATE walk SET sitemaps = sitemaps + $2, urls = urls + $3, skipped = skipped + $4, created = created + $5,
                    created_soon = created_soon + $6, unlisted = unlisted + $7,
                    sitemaps_left = coalesce($8, sitemaps_left)
    WHERE number = $1)",
                                   {walk, more.sitemaps, more.urls, more.skipped, more.created,
                                    more.created_soon, more.unlisted, sitemaps_left}));
}

std::optional<Duration> end_walk(Connection& connection, WalkNumber walk, const WalkEnd& end,
                                 Duration interval) {
  std::optional<Duration> wait;
  connection.transaction([&] {
    const bool failed = end.outcome == sitemap::Outcome::failed;
    const Rows ended =
        connection.query(R"(
      UPDATE walk SET node_id = NULL, ended_at = now(), seconds = $2, outcome = $3, message = $4, warning = $5,
                      sitemaps_left = 0, failures = CASE WHEN $6 THEN failures ELSE 0 END
      WHERE number = $1 RETURNING failures)",
                         {walk, end.took.count(), name_of(end.outcome), end.message, end.warning, failed});
    require_current(ended);
    wait = sitemap::wait_after_walk(interval, end.recurring_bytes);
    // A large download that turned out unreadable is not worth an early repeat.
    if (failed && wait.value_or(interval) == interval) {
      wait = sitemap::wait_after_failure(interval, ended[0].as<int>(0));
    }
    connection.query("UPDATE walk SET next_at = now() + $1::interval WHERE number = $2", {wait, walk});
    advance_listings(connection, walk);
  });
  return wait;
}

void abandon_walk(Connection& connection, WalkNumber walk) {
  connection.transaction([&] {
    connection.query("UPDATE walk SET node_id = NULL WHERE number = $1", {walk});
    advance_listings(connection, walk);
  });
}

namespace {

using nlohmann::json;

json time_or_null(const Row& row, int column) {
  const std::optional<WallTime> time = row.time(column);
  return time ? json(rfc3339(*time)) : json();
}

json text_or_null(const Row& row, int column) {
  return row.view(column).empty() ? json() : json(row.text(column));
}

json held_sitemaps(Connection& connection, std::optional<SiteId> site) {
  json held = json::array();
  for (const Row& row : connection.query(R"(
         SELECT url, date_part('epoch', held_since), believed, length(departed) / 12
         FROM sitemaps WHERE held_since IS NOT NULL AND site = coalesce($1, site)
           AND site IN (SELECT id FROM sites WHERE removed_at IS NULL)
         ORDER BY held_since, url LIMIT 100)",
                                         {site})) {
    held.push_back({{"url", row.text(0)},
                    {"since", time_or_null(row, 1)},
                    {"had", row.integer(2)},
                    {"lost", row.integer(3)}});
  }
  return held;
}

}  // namespace

void request_walk(Connection& connection) {
  connection.query("UPDATE walk SET requested = true");
}

void request_walk_of(Connection& connection, SiteId site) {
  connection.query("UPDATE walk SET requested = true WHERE site = $1", {site});
}

int count_held_sitemaps(Connection& connection) {
  return static_cast<int>(held_sitemaps(connection, std::nullopt).size());
}

json walk_status(Connection& connection, std::optional<SiteId> site) {
  const Rows rows = connection.query(R"(
    SELECT CASE WHEN EXISTS (SELECT FROM singletons s
                             WHERE role = 'ingest' AND s.node_id = w.node_id AND expires_at > now()) THEN 'walking'
                WHEN requested OR next_at <= now() THEN 'due'
                ELSE 'idle' END,
           date_part('epoch', started_at), date_part('epoch', CASE WHEN requested THEN now() ELSE next_at END),
           sum(sitemaps) OVER (), sum(sitemaps_left) OVER (), sum(urls) OVER (), sum(created) OVER (),
           sum(created_soon) OVER (), sum(unlisted) OVER (), sum(skipped) OVER (),
           date_part('epoch', ended_at), seconds, outcome, message, warning
    FROM walk w JOIN sites ON id = site WHERE CASE WHEN $1::bigint IS NULL THEN removed_at IS NULL ELSE site = $1 END
    ORDER BY node_id IS NULL, NOT (requested OR coalesce(next_at <= now(), false)), outcome = 'complete', warning = '', ended_at DESC LIMIT 1)",
                                     {site});
  if (rows.empty()) throw Error("the site is not registered yet");
  const Row row = rows[0];
  return {{"state", row.text(0)},
          {"started_at", time_or_null(row, 1)},
          {"next_at", row.view(0) == "walking" ? json() : time_or_null(row, 2)},
          {"sitemaps", row.integer(3)},
          {"sitemaps_left", row.integer(4)},
          {"urls", row.integer(5)},
          {"created", row.integer(6)},
          {"created_soon", row.integer(7)},
          {"unlisted", row.integer(8)},
          {"skipped", row.integer(9)},
          {"ended_at", time_or_null(row, 10)},
          {"seconds", row.null(11) ? json() : json(row.real(11))},
          {"outcome", text_or_null(row, 12)},
          {"message", text_or_null(row, 13)},
          {"warning", text_or_null(row, 14)},
          {"held", held_sitemaps(connection, site)}};
}

}  // namespace prerenderd::storage
