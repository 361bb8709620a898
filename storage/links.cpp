#include "storage/links.h"

#include <nlohmann/json.hpp>

#include "scheduler/sitemap/links.h"
#include "storage/postgres/columns.h"

namespace prerenderd::storage {

LinkRules load_link_rules(Connection& connection, SiteId site) {
  const Rows rows = connection.query("SELECT has_sitemap, robots FROM sites WHERE id = $1", {site});
  return {Codec<std::optional<bool>>::read(rows[0], 0),
          nlohmann::json::parse(rows[0].view(1)).get<std::vector<std::string>>()};
}

void save_link_rules(Connection& connection, SiteId site, const LinkRules& rules) {
  connection.query("UPDATE sites SET has_sitemap = $2, robots = $3 WHERE id = $1",
                   {site, rules.has_sitemap, nlohmann::json(rules.robots).dump()});
}

std::size_t add_links(Connection& connection, SiteId site, std::optional<TargetId> from,
                      std::span<const UrlKey> pages) {
  if (pages.empty()) return 0;
  std::size_t created = 0;
  connection.transaction([&] {
    // A page that was rendered before any link led to it is rendered again, for its own links.
    created = connection
                  .query(R"(
      WITH page AS (
        SELECT CASE WHEN $2::bigint IS NULL THEN 0
                    ELSE (SELECT CASE WHEN listed THEN 1 ELSE depth + 1 END
                          FROM targets LEFT JOIN links ON target_id = id WHERE id = $2) END AS depth
      ), wanted AS (
        SELECT k.id, k.url, page.depth, t.id IS NULL AS unknown, l.target_id IS NULL AS unlinked
        FROM page, unnest($3::bigint[], $4::text[]) AS k(id, url)
        LEFT JOIN targets t ON t.id = k.id LEFT JOIN links l ON l.target_id = k.id
        WHERE page.depth <= $5 AND t.listed IS NOT TRUE
          AND (l.target_id IS NULL OR l.depth > page.depth OR linked_at < now() - interval '1 day')
      ), admitted AS (
        SELECT * FROM wanted WHERE NOT unlinked
        UNION ALL
        (SELECT * FROM wanted WHERE unlinked
         LIMIT CASE WHEN EXISTS (SELECT FROM wanted WHERE unlinked) THEN greatest($6 - (SELECT count(*) FROM links JOIN targets ON id = target_id AND site = $1), 0) END)
      ), made_due AS (
        INSERT INTO targets AS t (site, id, url, due_at, listed, unlisted_at)
        SELECT $1, id, url, now(), false, now() FROM admitted WHERE unlinked ORDER BY id
        ON CONFLICT (id) DO UPDATE SET due_at = CASE WHEN t.lease IS NULL THEN least(t.due_at, now()) ELSE t.due_at END,
                                       requeue = t.lease IS NOT NULL
      ), linked AS (
        INSERT INTO links AS l (target_id, depth) SELECT id, depth FROM admitted ORDER BY id
        ON CONFLICT (target_id) DO UPDATE SET depth = least(l.depth, excluded.depth), linked_at = now()
      )
      SELECT count(*) FROM admitted WHERE unlinked)",
                         {site, from, Param::array(pages, &UrlKey::id), Param::array(pages, &UrlKey::url),
                          sitemap::kMaxLinkDepth, sitemap::kMaxLinkedPages})[0]
                  .as<std::size_t>(0);
  });
  return created;
}

}  // namespace prerenderd::storage
