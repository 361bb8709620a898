#include "storage/reports.h"

#include <nlohmann/json.hpp>

#include "scheduler/render/device.h"
#include "scheduler/source/source.h"
#include "scheduler/url/url.h"

namespace prerenderd::storage {
namespace {

constexpr std::string_view kCount = R"(
    WITH by_row AS (
      SELECT site, count(*) AS pages, count(*) FILTER (WHERE listed) AS listed,
             count(rendered_at) FILTER (WHERE NOT not_html) AS rendered, count(*) FILTER (WHERE not_html) AS not_html,
             count(*) FILTER (WHERE generation = rendered_generation AND NOT not_html
                                AND rendered_at + make_interval(secs => interval_s) > now()) AS current,
             count(*) FILTER (WHERE verified) AS verified, count(failed_at) AS failing,
             count(*) FILTER (WHERE generation > rendered_generation) AS outdated,
             count(backlog_rank) AS waiting, min(backlog_at) AS waiting_since, min(due_at) AS due_since,
             count(*) FILTER (WHERE due_at <= now()) AS due, count(*) FILTER (WHERE lease_expires_at > now()) AS leased
      FROM targets GROUP BY site
    ), causes(id, held, since) AS (
      -- What outdates a page without its row saying so. First invalidations, with one hash join for each length
      -- of prefix, however many there are.
      SELECT t.id, false, NULL::timestamptz FROM (
        SELECT id, rendered_from, left(url, n) AS start
        FROM (SELECT DISTINCT length(prefix) AS n FROM invalidations) lengths, targets OFFSET 0) t
      JOIN (SELECT prefix, max(created_at) AS created_at FROM invalidations GROUP BY 1) i
        ON prefix = start AND created_at > rendered_from
      UNION ALL
      SELECT target_id, false, changed_at FROM sources s JOIN baselines b ON source_id = s.id
      WHERE fan_out_from IS NOT NULL AND is_behind(b, s)
      UNION ALL
      SELECT target_id, true, NULL FROM suspicions
    ), caused AS MATERIALIZED (
      SELECT id, bool_or(held) AS held, min(since) AS since FROM causes GROUP BY id
    ), besides AS (
      SELECT site, count(*) FILTER (WHERE held) AS held, count(*) FILTER (WHERE generation = rendered_generation) AS outdated,
             count(*) FILTER (WHERE generation = rendered_generation AND NOT not_html
                                AND rendered_at + make_interval(secs => interval_s) > now()) AS current,
             count(since) FILTER (WHERE backlog_rank IS NULL) AS waiting, min(since) AS waiting_since
      FROM caused JOIN targets USING (id) WHERE EXISTS (SELECT FROM caused) GROUP BY site
    ), groups AS MATERIALIZED (
      SELECT site, jsonb_build_object(
        'targets', jsonb_build_object(
          'all', coalesce(sum(pages), 0), 'listed', coalesce(sum(listed), 0), 'rendered', coalesce(sum(rendered), 0),
          'current', coalesce(sum(r.current - coalesce(b.current, 0)), 0), 'verified', coalesce(sum(verified), 0),
          'outdated', coalesce(sum(r.outdated + coalesce(b.outdated, 0)), 0), 'failing', coalesce(sum(failing), 0),
          'held', coalesce(sum(held), 0), 'not_html', coalesce(sum(not_html), 0)),
        'backlog', jsonb_build_object(
          'trigger', coalesce(sum(r.waiting + coalesce(b.waiting, 0)), 0), 'render', coalesce(sum(due), 0),
          'rendering', coalesce(sum(leased), 0),
          'trigger_oldest_seconds', coalesce(round(date_part('epoch', now() - min(least(r.waiting_since, b.waiting_since)))), 0),
          'render_oldest_seconds', greatest(round(date_part('epoch', now() - min(due_since))), 0))) AS counts
      FROM by_row r LEFT JOIN besides b USING (site) GROUP BY ROLLUP (site)
    ), probed AS MATERIALIZED (
      SELECT site, count(*) AS sources, count(*) FILTER (WHERE failures > 0) AS failing FROM sources GROUP BY site
    ), totals AS MATERIALIZED (
      -- The row with no site is the whole cluster's.
      SELECT site, counts || (
        SELECT jsonb_build_object(
          'sources', coalesce(sum(sources), 0), 'failing_sources', coalesce(sum(failing), 0),
          'open_incidents', (SELECT count(*) FROM incidents WHERE ended_at IS NULL AND site = coalesce(g.site, site)))
        FROM probed WHERE site = coalesce(g.site, site)) AS counts
      FROM groups g
    ), counted AS MATERIALIZED (
      SELECT counts || jsonb_build_object(
        'taken_at', rfc3339(now()),
        'by_site', (SELECT coalesce(jsonb_object_agg(site, counts), '{}') FROM totals WHERE site IS NOT NULL)) AS counts
      FROM totals WHERE site IS NULL
    )
    INSERT INTO census SELECT date_trunc('minute', now()), now(), clock_timestamp() - now(), counts FROM counted
    ON CONFLICT (minute) DO UPDATE SET taken_at = excluded.taken_at, cost = excluded.cost, counts = excluded.counts
    RETURNING counts)";

nlohmann::json json_of(const Rows& rows) {
  return rows.empty() ? nlohmann::json() : nlohmann::json::parse(rows[0].view(0));
}

}  // namespace

nlohmann::json take_census(Connection& connection, Duration max_age, Duration patience) {
  auto stored = json_of(connection.query(R"(
    SELECT counts FROM (SELECT * FROM census ORDER BY minute DESC LIMIT 1) latest
    WHERE taken_at > now() - greatest($1::interval, CASE WHEN cost > interval '20 ms' THEN 50 * cost END)
       OR cost > $2::interval)",
                                         {max_age, patience}));
  if (!stored.is_null()) return stored;
  connection.transaction([&] {
    // Ids are hashes, so any other kind of join reads these tables at random.
    connection.script("SET LOCAL enable_mergejoin = off; SET LOCAL enable_nestloop = off");
    stored = json_of(connection.query(kCount));
  });
  return stored;
}

nlohmann::json census_of_site(const nlohmann::json& census, SiteId site) {
  const nlohmann::json& by_site = census.at("by_site");
  const auto own = by_site.find(std::to_string(static_cast<std::int64_t>(site)));
  if (own != by_site.end()) return *own;
  nlohmann::json none{{"targets", census["targets"]},
                      {"backlog", census["backlog"]},
                      {"sources", 0},
                      {"failing_sources", 0},
                      {"open_incidents", 0}};
  for (const char* group : {"targets", "backlog"}) std::fill(none[group].begin(), none[group].end(), 0);
  return none;
}

nlohmann::json census_history(Connection& connection) {
  return json_of(
      connection.query("SELECT coalesce(json_agg(counts - 'by_site' ORDER BY minute), '[]') FROM census"));
}

nlohmann::json cluster_report(Connection& connection, std::optional<SiteId> site) {
  nlohmann::json report = json_of(connection.query(R"(
    SELECT json_build_object(
      'now', rfc3339(now()),
      'paused', (SELECT paused FROM cluster),
      'nodes', (SELECT coalesce(json_agg(n ORDER BY name), '[]') FROM (
        SELECT name, version, string_to_array(roles, ',') AS roles, rfc3339(started_at) AS started_at, rfc3339(seen_at) AS seen_at,
               ARRAY(SELECT role FROM singletons WHERE node_id = nodes.id AND expires_at > now() ORDER BY role) AS leads
        FROM nodes WHERE seen_at > now() - interval '10 seconds') n),
      'pass', (SELECT to_json(p) FROM (
        SELECT started_at IS NOT NULL AND ended_at IS NULL AS running, rfc3339(started_at) AS started_at,
               rfc3339(ended_at) AS ended_at, total, probed,
               ARRAY(SELECT rule FROM canaries WHERE tripped) AS rules_in_doubt FROM sweep) p),
      'incidents', (SELECT coalesce(json_agg(i ORDER BY since), '[]') FROM (
        SELECT worsening::json ->> 'reason' AS reason, rfc3339(since) AS since,
               (SELECT rfc3339(max(until)) FROM suspicions WHERE incident_id = incidents.id) AS until,
               (SELECT count(*) FROM suspicions WHERE incident_id = incidents.id OR target_id = ANY(sentinels)) AS pages,
               ARRAY(SELECT url FROM targets WHERE id = ANY(sentinels) ORDER BY url) AS examples,
               (SELECT name FROM sites WHERE id = site) AS site,
               (SELECT json_build_array(min(url), max(url)) FROM suspicions JOIN targets t ON t.id = target_id
                WHERE incident_id = incidents.id OR target_id = ANY(sentinels)) AS bounds
        FROM incidents WHERE ended_at IS NULL AND site = coalesce($1, site)) i),
      'removals', (SELECT coalesce(json_agg(r ORDER BY id), '[]') FROM (
        SELECT id, prefix, exact, rfc3339(created_at) AS created_at FROM removals ORDER BY id DESC LIMIT 100) r),
      'failing_channels', (SELECT coalesce(json_agg(c ORDER BY name), '[]') FROM (
        SELECT name, failure, rfc3339(next_at) AS next_at FROM channels WHERE failure IS NOT NULL) c),
      'metered_origins', (SELECT coalesce(json_agg(b ORDER BY origin), '[]') FROM (
        SELECT origin, sources, allowance AS probes_a_day, CASE WHEN day = current_date THEN spent ELSE 0 END AS spent_today
        FROM origin_budgets WHERE sources > 0) b),
      'invalidations', (SELECT coalesce(json_agg(i ORDER BY id), '[]') FROM (
        SELECT id, prefix, withhold, rfc3339(created_at) AS created_at FROM invalidations) i),
      'distrusted_routes', (SELECT coalesce(json_agg(d), '[]') FROM (
        SELECT name AS route, missed, rfc3339(missed_at) AS missed_at FROM distrusted_routes
        ORDER BY distrusted_routes.missed_at DESC LIMIT 100) d),
      'recent_changes', (SELECT coalesce(json_agg(c), '[]') FROM (
        SELECT rfc3339(changed_at) AS at, url AS source, last_change::json AS fields,
               (SELECT t.url FROM baselines JOIN targets t ON t.id = target_id WHERE source_id = s.id LIMIT 1) AS url,
               (SELECT count(*) FROM (SELECT FROM baselines WHERE source_id = s.id LIMIT 10000) b) AS pages
        FROM sources s WHERE changed_at IS NOT NULL AND site = coalesce($1, site) ORDER BY changed_at DESC LIMIT 10) c),
      'recent_failures', (SELECT coalesce(json_agg(f), '[]') FROM (
        SELECT rfc3339(failed_at) AS at, url, failure AS reason
        FROM targets WHERE failed_at IS NOT NULL AND site = coalesce($1, site) ORDER BY failed_at DESC LIMIT 10) f)))",
                                                   {site}));
  // What the first and the last URL share, all share. It is cut to whole folders, for `accept`.
  for (auto& incident : report["incidents"]) {
    const nlohmann::json bounds = incident["bounds"];
    incident.erase("bounds");
    incident["prefix"] = nullptr;
    if (bounds[0].is_null()) continue;
    const std::string first = bounds[0];
    const std::string last = bounds[1];
    const std::string shared(first.begin(), std::ranges::mismatch(first, last).in1);
    if (shared.size() > origin_of(first).size()) incident["prefix"] = shared.substr(0, shared.rfind('/') + 1);
  }
  return report;
}

nlohmann::json target_report(Connection& connection, const UrlKey& key) {
  nlohmann::json report = json_of(connection.query(R"(
    SELECT json_build_object(
      'url', url, 'listed', listed,
      'outdated', generation > rendered_generation OR i.any_one OR h.target_id IS NOT NULL OR c.behind,
      'held', CASE WHEN h.target_id IS NOT NULL THEN json_build_object(
        'reason', worsening::json ->> 'reason', 'since', rfc3339(since), 'until', rfc3339(until)) END,
      'unverified_because', unverified_because(t),
      'site', (SELECT name FROM sites WHERE id = t.site), 'paused', (SELECT paused FROM cluster),
      'withheld', withheld_generation > rendered_generation OR i.withhold OR c.wrong,
      'expired', coalesce(rendered_at + make_interval(secs => interval_s) < now(), false),
      'invalidated', i.any_one, 'verified', verified, 'not_html', not_html, 'generation', generation,
      'awaits_trigger', backlog_rank IS NOT NULL OR c.behind, 'rendering', coalesce(lease_expires_at > now(), false),
      'next_render_at', rfc3339(due_at), 'rendered_at', rfc3339(rendered_at), 'detected_at', rfc3339(detected_at),
      'interval_seconds', nullif(greatest(CASE WHEN verified THEN interval_s END, routine_s), 0),
      'requests_per_week', round(demand_now(demand, t.asked_at)::numeric, 1),
      'route_distrusted', d.distrusted,
      'last_failure', CASE WHEN failed_at IS NOT NULL
                           THEN json_build_object('at', rfc3339(failed_at), 'reason', failure, 'attempts', attempts) END,
      'snapshots', (SELECT coalesce(json_agg(s ORDER BY device), '[]') FROM (
        SELECT device, status, html_bytes AS bytes, rfc3339(coalesce(changed_at, stored_at)) AS changed_at,
               substring(headers FROM '(?n)^location: ([^\r]*)') AS location
        FROM snapshots WHERE target_id = t.id) s),
      'sources', (SELECT coalesce(json_agg(s ORDER BY url), '[]') FROM (
        SELECT s.method, s.url, s.rule, s.kind >= $3 AS shell, s.failure,
               rfc3339(s.probed_at) AS probed_at, rfc3339(s.changed_at) AS changed_at,
               CASE WHEN s.failures > 0 THEN 'failing' WHEN s.probed_at IS NULL THEN 'unprobed'
                    WHEN s.ailment IS NOT NULL THEN 'noisy' ELSE 'ok' END AS state,
               coalesce(nullif(s.last_change, ''), '[]')::json AS last_change,
               ARRAY(SELECT key FROM json_each(s.history::json)
                     WHERE value ->> 'effect' = 'hidden' AND (value ->> 'restlessness')::int >= $4 ORDER BY key) AS masked
        FROM baselines JOIN sources s ON s.id = source_id WHERE target_id = t.id) s))
    FROM targets t LEFT JOIN suspicions h ON h.target_id = t.id, LATERAL (
      SELECT EXISTS (SELECT FROM snapshots JOIN distrusted_routes USING (route) WHERE target_id = t.id) AS distrusted
    ) d, LATERAL (
      SELECT count(*) > 0 AS behind, coalesce(bool_or(withholds), false) AS wrong
      FROM baselines b JOIN sources s ON s.id = source_id WHERE target_id = t.id AND is_behind(b, s)
    ) c, LATERAL (
      SELECT count(*) > 0 AS any_one, coalesce(bool_or(withhold), false) AS withhold
      FROM invalidations WHERE starts_with(url, prefix) AND created_at > rendered_from) i
    WHERE id = $1 AND url = $2)",
                                                   {key.id, key.url, SourceKind::shell, kRestless}));
  if (report.is_null()) return report;
  for (auto& snapshot : report["snapshots"]) snapshot["device"] = name_of(snapshot["device"].get<Device>());
  return report;
}

}  // namespace prerenderd::storage
