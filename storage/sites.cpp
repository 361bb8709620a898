#include "storage/sites.h"

#include "scheduler/url/url.h"
#include "storage/events.h"

namespace prerenderd::storage {

void register_sites(Connection& connection, std::span<const NamedSite> sites) {
  connection.query(R"(
    WITH named AS (INSERT INTO sites (id, name) SELECT * FROM unnest($1::bigint[], $2::text[]) ON CONFLICT DO NOTHING)
    INSERT INTO walk (site) SELECT unnest($1::bigint[]) ON CONFLICT DO NOTHING)",
                   {Param::array(sites, &NamedSite::id), Param::array(sites, &NamedSite::name)});
}

std::int64_t read_homes(Connection& connection) {
  return connection.query("SELECT homes FROM cluster")[0].integer(0);
}

std::optional<TargetId> rehome_targets(Connection& connection, const std::map<std::string, SiteId>& homes,
                                       TargetId from) {
  constexpr std::size_t kTargets = 5000;
  // If there has only ever been one site, every target is its own. New ones may not be in the table yet.
  const Rows rows =
      connection.query(R"(
    SELECT id, url, site FROM targets
    WHERE id >= $1 AND (SELECT count(*) FROM (SELECT id FROM sites UNION SELECT unnest($3::bigint[])) known) > 1
    ORDER BY id LIMIT $2)",
                       {from, kTargets, Param::array(homes, [](const auto& home) { return home.second; })});
  std::vector<TargetId> moved;
  std::vector<SiteId> to;
  for (const Row& row : rows) {
    const auto home = homes.find(std::string(origin_of(row.view(1))));
    if (home == homes.end() || home->second == row.as<SiteId>(2)) continue;
    moved.push_back(row.as<TargetId>(0));
    to.push_back(home->second);
  }
  if (!moved.empty()) {
    connection.transaction([&] {
      connection.query(R"(
        UPDATE sources s SET site = k.site FROM baselines JOIN unnest($1::bigint[], $2::bigint[]) AS k(target_id, site) USING (target_id)
        WHERE s.id = source_id AND s.site <> k.site)",
                       {Param::array(moved), Param::array(to)});
      connection.query(R"(
        UPDATE targets t SET site = k.site FROM unnest($1::bigint[], $2::bigint[]) AS k(id, site)
        WHERE t.id = k.id AND t.id = ANY($1::bigint[]))",
                       {Param::array(moved), Param::array(to)});
    });
  }
  return rows.size() < kTargets ? std::nullopt : std::optional(rows[kTargets - 1].as<TargetId>(0));
}

void note_homes(Connection& connection, std::int64_t hash, std::span<const SiteId> sites) {
  connection.query(R"(
    WITH noted AS (UPDATE cluster SET homes = $1),
         ended AS (UPDATE incidents SET ended_at = now() WHERE ended_at IS NULL AND site <> ALL($2::bigint[]))
    UPDATE sites SET removed_at = CASE WHEN id <> ALL($2::bigint[]) THEN coalesce(removed_at, now()) END)",
                   {hash, Param::array(sites)});
}

bool purge_removed_sites(Connection& connection, Duration kept) {
  constexpr int kTargets = 1000;
  const Rows site = connection.query(R"(
    SELECT id FROM sites s WHERE removed_at < now() - $1::interval
      AND (EXISTS (SELECT FROM targets WHERE site = s.id) OR EXISTS (SELECT FROM sitemaps WHERE site = s.id)) LIMIT 1)",
                                     {kept});
  if (site.empty()) return false;
  connection.transaction([&] {
    // Its sitemaps go first, so that a site which comes back is walked in full.
    touch_pages(connection, connection
                                .query(R"(
      WITH documents AS (DELETE FROM sitemaps WHERE site = $1), due AS (UPDATE walk SET settings = NULL WHERE site = $1)
      DELETE FROM targets WHERE id IN (SELECT id FROM targets WHERE site = $1 LIMIT $2) RETURNING id)",
                                       {site[0].integer(0), kTargets})
                                .ids<TargetId>());
    connection.query(R"(
      DELETE FROM sources s WHERE site = $1 AND NOT EXISTS (SELECT FROM targets WHERE site = $1)
        AND NOT EXISTS (SELECT FROM baselines WHERE source_id = s.id))",
                     {site[0].integer(0)});
  });
  return true;
}

std::vector<SiteWork> find_site_work(Connection& connection, std::span<const SiteId> sites) {
  std::vector<SiteWork> work;
  // Few intervals exist, so the earliest due time of a site heads one of a few ranges of the index.
  for (const Row& row : connection.query(R"(
         WITH RECURSIVE intervals(site, s) AS (
           SELECT id, (SELECT min(interval_s) FROM targets WHERE site = sites.id) FROM sites WHERE id = ANY($1::bigint[])
           UNION ALL
           SELECT i.site, (SELECT min(interval_s) FROM targets WHERE site = i.site AND interval_s > s)
           FROM intervals i WHERE s IS NOT NULL
         ), earliest AS (
           SELECT i.site, min((SELECT min(due_at) FROM targets WHERE site = i.site AND interval_s = s)) AS due_at
           FROM intervals i WHERE s IS NOT NULL GROUP BY 1
         )
         SELECT id, date_part('epoch', greatest(e.due_at, retry_at) - now()),
                (SELECT priority FROM targets WHERE site = e.site AND priority > 0 AND due_at <= now() ORDER BY priority DESC LIMIT 1),
                coalesce(retry_at < now(), true) AND EXISTS (
                  SELECT FROM targets WHERE site = e.site AND interval_s = 0 AND due_at > now() AND attempts = 0 AND listed)
         FROM earliest e JOIN sites ON id = e.site, cluster WHERE NOT paused)",
                                         {Param::array(sites)})) {
    const bool due = row.real(1) <= 0;
    work.push_back({row.as<SiteId>(0), due ? std::optional(row.real(2)) : std::nullopt,
                    due ? std::nullopt : std::optional(row.duration(1)), row.boolean(3)});
  }
  return work;
}

}  // namespace prerenderd::storage
