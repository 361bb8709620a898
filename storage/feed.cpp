#include "storage/feed.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <set>

namespace prerenderd::storage {
namespace {

using nlohmann::json;

constexpr std::string_view kWebhook = "webhook";
constexpr int kMaxWebhookEvents = 500;
constexpr int kMaxIndexNowUrls = 10'000;
constexpr Duration kIndexNowGap = 5min;
// Time for every node's memory to hear of the new snapshot before anyone is told to fetch it.
constexpr Duration kSettling = 1s;
constexpr Duration kFeedLasts = std::chrono::days(7);

constexpr std::string_view kEventJson = R"(json_build_object(
  'id', id, 'at', rfc3339(at), 'type', type, 'url', url, 'site', (SELECT name FROM sites WHERE sites.id = site),
  'reason', reason))";

// Transactions commit out of order, so a reader that follows ids taken at the insert would skip events.
void number_events(Connection& connection) {
  if (!connection.query("SELECT EXISTS (SELECT FROM feed WHERE id IS NULL)")[0].boolean(0)) return;
  connection.transaction([&] {
    connection.query("SELECT pg_advisory_xact_lock('feed'::regclass::oid::bigint)");
    connection.query(R"(
      WITH numbered AS MATERIALIZED (
        SELECT key, nextval('feed_ids') AS id FROM (SELECT key FROM feed WHERE id IS NULL ORDER BY id, key LIMIT 10000) waiting)
      UPDATE feed SET id = numbered.id FROM numbered WHERE feed.key = numbered.key)");
  });
}

// In one transaction, so that two nodes cannot both take the same rows. `fill` gets the channel's batch_end.
std::optional<Announcement> take(
    Connection& connection, std::string_view channel,
    const std::function<void(Announcement&, std::optional<std::int64_t>)>& fill) {
  Announcement taken;
  connection.transaction([&] {
    taken = {std::string(channel)};
    connection.query("INSERT INTO channels (name, next_at) VALUES ($1, now()) ON CONFLICT DO NOTHING",
                     {channel});
    const Rows rows = connection.query(
        "SELECT failures, batch_end FROM channels WHERE name = $1 AND next_at <= now() FOR UPDATE SKIP "
        "LOCKED",
        {channel});
    if (rows.empty()) return;
    taken.failures = rows[0].as<int>(0);
    fill(taken, rows[0].null(1) ? std::nullopt : std::optional(rows[0].integer(1)));
    if (taken.keys.empty()) return;
    connection.query(R"(
      UPDATE channels SET next_at = now() + $2::interval, batch_end = (SELECT max(id) FROM feed WHERE key = ANY($3::bigint[]))
      WHERE name = $1)",
                     {channel, kChannelLease, Param::array(taken.keys)});
  });
  return taken.keys.empty() ? std::nullopt : std::optional(std::move(taken));
}

}  // namespace

void add_to_feed(Connection& connection, const Event& event) {
  if (event.type == Event::Type::page_touched || event.type == Event::Type::any_page_touched) return;
  if (event.type == Event::Type::incident_began || event.type == Event::Type::incident_ended) {
    connection.query(R"(
      INSERT INTO feed (type, site, incident_id, reason)
      VALUES ($1, $2, $3, (SELECT worsening::json ->> 'reason' FROM incidents WHERE id = $3)))",
                     {name_of(event.type), event.site, event.incident});
    return;
  }
  // A first snapshot is news if its page was removed lately, or if the site or its owner named it after the
  // first walk. Following links goes on long after that walk, and a URL that only a crawler asked for may be
  // anything.
  connection.query(fmt::format(R"(
    INSERT INTO feed (type, site, target_id, url, detected_at)
    SELECT $1, t.site, t.id, t.url, (SELECT max(change_seen_at) FROM snapshots WHERE target_id = t.id)
    FROM targets t WHERE t.id = ANY({})
      AND ($1 = 'page.gone' OR (SELECT count(*) FROM snapshots WHERE target_id = t.id) > 0))",
                               event.type != Event::Type::page_added ? "$2::bigint[]" : R"(ARRAY(
        SELECT target_id FROM feed WHERE target_id = ANY($2::bigint[])
        UNION ALL
        SELECT id FROM targets n JOIN first_walks w USING (site)
        WHERE id = ANY($2::bigint[]) AND (listed OR asked_at IS NULL) AND known_since > w.ended_at + CASE
          WHEN NOT listed AND EXISTS (SELECT FROM links WHERE target_id = n.id) THEN interval '1 day' ELSE '0' END))"),
                   {name_of(event.type), Param::array(event.targets)});
}

json list_events(Connection& connection, std::optional<SiteId> site, std::int64_t after, int limit) {
  number_events(connection);
  json events = json::array();
  for (const Row& row : connection.query(
           fmt::format(
               "SELECT id, {} FROM feed WHERE id > $1 AND (site = $2 OR $2 IS NULL) ORDER BY id LIMIT $3",
               kEventJson),
           {after, site, limit})) {
    after = row.integer(0);
    events.push_back(json::parse(row.view(1)));
  }
  return {{"events", events}, {"next", std::to_string(after)}};
}

json timeline_of(Connection& connection, TargetId target) {
  return json::parse(connection
                         .query(R"(
    SELECT coalesce(json_agg(json_build_object('at', rfc3339(at), 'step', step, 'detail', detail)
                             ORDER BY date_trunc('milliseconds', at), place), '[]') FROM (
      SELECT s.* FROM (SELECT * FROM feed WHERE target_id = $1 ORDER BY key DESC LIMIT 5) f, LATERAL (VALUES
        (coalesce(detected_at, f.at), 1, 'changed', type),
        (CASE WHEN type <> 'page.gone' OR removal_of(url) IS NULL THEN f.at END, 2, 'rendered', 'a new snapshot'),
        (CASE WHEN NOT refused THEN indexnow_at END, 3, 'announced', 'to IndexNow'),
        (webhook_at, 3, 'announced', 'to the webhook')) s(at, place, step, detail)
      WHERE s.at IS NOT NULL
      UNION ALL
      (SELECT coalesce(changed_at, stored_at), 2, 'rendered', 'a new snapshot' FROM snapshots
       WHERE target_id = $1 AND NOT EXISTS (SELECT FROM feed WHERE target_id = $1) LIMIT 1)
      UNION ALL
      (SELECT at, 4, 'fetched', format('by %s: %s, %s', crawler, status, answer) FROM crawls
       WHERE target_id = $1 ORDER BY id DESC LIMIT 10)) steps)",
                                {target})[0]
                         .view(0));
}

std::optional<Announcement> take_for_webhook(Connection& connection) {
  number_events(connection);
  return take(connection, kWebhook, [&](Announcement& taken, std::optional<std::int64_t> batch_end) {
    const Rows rows = connection.query(fmt::format(R"(
      SELECT key, id, type, at < now() - $1::interval, {} FROM feed
      WHERE webhook_at IS NULL AND id IS NOT NULL ORDER BY id LIMIT $2)",
                                                   kEventJson),
                                       {kSettling, kMaxWebhookEvents});
    // The batch that failed may have expired since.
    const bool again = batch_end && !rows.empty() && rows[0].integer(1) <= *batch_end;
    for (const Row& row : rows) {
      if (!row.boolean(3) || row.view(2) != rows[0].view(2) || (again && row.integer(1) > *batch_end)) break;
      taken.keys.push_back(row.integer(0));
      taken.items.push_back(row.text(4));
    }
  });
}

std::optional<Announcement> take_for_indexnow(Connection& connection, SiteId site,
                                              const std::string& origin) {
  const std::string unsent =
      "site = $1 AND indexnow_at IS NULL AND starts_with(url, $2 || '/') AND url IS NOT NULL";
  if (!connection.query("SELECT EXISTS (SELECT FROM feed WHERE " + unsent + ")", {site, origin})[0].boolean(
          0))
    return std::nullopt;
  return take(
      connection, "IndexNow for " + origin,
      [&](Announcement& taken, std::optional<std::int64_t> /*batch_end*/) {
        std::set<std::string> urls;
        for (const Row& row : connection.query("SELECT key, url FROM feed f WHERE " + unsent + R"(
           AND at < now() - $3::interval
           AND NOT EXISTS (SELECT FROM feed WHERE target_id = f.target_id AND indexnow_at > now() - $4::interval)
           ORDER BY key LIMIT $5)",
                                               {site, origin, kSettling, kIndexNowGap, kMaxIndexNowUrls})) {
          taken.keys.push_back(row.integer(0));
          urls.insert(row.text(1));
        }
        taken.items.assign(urls.begin(), urls.end());
      });
}

void settle(Connection& connection, const Announcement& announcement, Delivery delivery,
            const std::string& failure, Duration wait) {
  const bool failed = delivery == Delivery::failed;
  connection.transaction([&] {
    connection.query(R"(
      UPDATE channels SET next_at = now() + $2::interval, failure = nullif($3, ''),
                          failures = CASE WHEN $4 THEN failures + 1 ELSE 0 END, batch_end = CASE WHEN $4 THEN batch_end END
      WHERE name = $1)",
                     {announcement.channel, wait, failure, failed});
    if (failed) return;
    const Param keys = Param::array(announcement.keys);
    if (announcement.channel == kWebhook) {
      connection.query("UPDATE feed SET webhook_at = now() WHERE key = ANY($1::bigint[])", {keys});
    } else {
      connection.query("UPDATE feed SET indexnow_at = now(), refused = $2 WHERE key = ANY($1::bigint[])",
                       {keys, delivery == Delivery::refused});
    }
  });
}

Expired expire_feed(Connection& connection, std::span<const SiteId> indexnow_sites) {
  const Rows rows = connection.query(R"(
    WITH expired AS (
      DELETE FROM feed WHERE key = ANY(ARRAY(
        SELECT key FROM (SELECT key, at FROM feed ORDER BY key LIMIT 10000) oldest WHERE at < now() - $1::interval))
      RETURNING *)
    SELECT count(*), count(*) FILTER (WHERE indexnow_at IS NULL AND url IS NOT NULL AND site = ANY($2::bigint[])),
           count(*) FILTER (WHERE webhook_at IS NULL)
    FROM expired)",
                                     {kFeedLasts, Param::array(indexnow_sites)});
  return {rows[0].as<std::size_t>(0), rows[0].as<std::size_t>(1), rows[0].as<std::size_t>(2)};
}

}  // namespace prerenderd::storage
