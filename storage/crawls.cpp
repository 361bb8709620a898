#include "storage/crawls.h"

#include <nlohmann/json.hpp>

namespace prerenderd::storage {
namespace {

using nlohmann::json;

constexpr int kMaxCrawls = 1'000'000;
constexpr Duration kCrawlsLast = std::chrono::days(30);
constexpr std::size_t kPrunedPerStep = 20'000;
// Anyone can ask for long URLs, and they must not fill the disk.
constexpr std::size_t kMaxStoredUrl = 1000;

}  // namespace

std::vector<Duration> add_crawls(Connection& connection, std::span<const Crawl> crawls) {
  std::vector<Duration> delays;
  connection.transaction([&] {
    delays.clear();
    connection.query("SET LOCAL synchronous_commit = off");
    const Rows rows =
        connection.query(R"(
      WITH batch AS (
        INSERT INTO crawls (at, site, target_id, requests, status, crawler, answer, url)
        SELECT * FROM unnest($1::timestamptz[], $2::bigint[], $3::bigint[], $4::int[], $5::smallint[], $6::text[],
                             $7::text[], $8::text[]) ORDER BY 1
        RETURNING at, site, target_id, requests, status, crawler, answer
      ), days AS (
        INSERT INTO crawl_days AS d
        SELECT (at AT TIME ZONE 'UTC')::date, site, crawler, sum(requests) FROM batch GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        ON CONFLICT (day, site, crawler) DO UPDATE SET requests = d.requests + excluded.requests
      ), fetched AS (
        INSERT INTO fetches
        SELECT DISTINCT target_id, crawler FROM batch
        WHERE status < 500 AND target_id IN (SELECT id FROM targets WHERE id = ANY($3::bigint[])) ORDER BY 1, 2
        ON CONFLICT DO NOTHING
      ), firsts AS (
        SELECT key, min(b.at) AS at FROM feed f JOIN batch b USING (target_id)
        WHERE f.target_id = ANY($3::bigint[]) AND fetched_at IS NULL AND answer IN ('hit', 'rendered')
          AND b.at >= date_trunc('milliseconds', f.at)
        GROUP BY key
      )
      UPDATE feed f SET fetched_at = firsts.at FROM firsts WHERE f.key = firsts.key AND fetched_at IS NULL
      RETURNING greatest(date_part('epoch', firsts.at - coalesce(detected_at, f.at)), 0))",
                         {Param::array(crawls, &Crawl::at), Param::array(crawls, &Crawl::site),
                          Param::array(crawls, [](const Crawl& crawl) { return crawl.key.id; }),
                          Param::array(crawls, &Crawl::requests), Param::array(crawls, &Crawl::status),
                          Param::array(crawls, &Crawl::crawler), Param::array(crawls, &Crawl::answer),
                          Param::array(crawls, [](const Crawl& crawl) {
                            return std::string_view(crawl.key.url).substr(0, kMaxStoredUrl);
                          })});
    for (const Row& row : rows) delays.push_back(row.duration(0));
  });
  return delays;
}

json list_crawls(Connection& connection, const CrawlFilter& filter) {
  const Rows rows = connection.query(
      R"(
    SELECT id, rfc3339(at), crawler, url, status, answer, requests FROM crawls
    WHERE (site = $1 OR $1 IS NULL) AND (target_id = $2 OR $2 IS NULL) AND (crawler = $3 OR $3 = '') AND id < $4
    ORDER BY id DESC LIMIT $5)",
      {filter.site, filter.target, filter.crawler, filter.after.value_or(INT64_MAX), filter.limit + 1});
  json list{{"crawls", json::array()}, {"next", nullptr}};
  for (const Row& row : rows) {
    if (std::ssize(list["crawls"]) == filter.limit) {
      list["next"] = rows[rows.size() - 2].text(0);
      break;
    }
    list["crawls"].push_back({{"at", row.view(1)},
                              {"crawler", row.view(2)},
                              {"url", row.view(3)},
                              {"status", row.integer(4)},
                              {"answer", row.view(5)},
                              {"requests", row.integer(6)}});
  }
  return list;
}

json crawler_report(Connection& connection, std::optional<SiteId> site, const std::string& crawler) {
  return json::parse(connection
                         .query(R"(
    WITH asked AS MATERIALIZED (
      SELECT target_id, sum(requests) AS requests, max(id) AS latest FROM crawls
      WHERE (site = $1 OR $1 IS NULL) AND (crawler = $2 OR $2 = '') GROUP BY 1
    ), chosen AS (
      (SELECT false AS stray, * FROM asked ORDER BY requests DESC, latest DESC LIMIT 20)
      UNION ALL
      (SELECT true, * FROM asked WHERE NOT EXISTS (SELECT FROM targets WHERE id = target_id AND listed)
       ORDER BY requests DESC, latest DESC LIMIT 20)
    ), pages AS (
      SELECT stray, chosen.requests, json_build_object('url', url, 'requests', chosen.requests, 'status', status, 'at', rfc3339(at)) AS page
      FROM chosen JOIN crawls ON id = latest
    )
    SELECT json_build_object(
      'days', (SELECT coalesce(json_agg(d ORDER BY day DESC, requests DESC), '[]') FROM (
        SELECT day, crawler, sum(requests) AS requests FROM crawl_days
        WHERE (site = $1 OR $1 IS NULL) AND (crawler = $2 OR $2 = '') GROUP BY 1, 2) d),
      'most_requested', (SELECT coalesce(json_agg(page ORDER BY requests DESC), '[]') FROM pages WHERE NOT stray),
      'unlisted', (SELECT coalesce(json_agg(page ORDER BY requests DESC), '[]') FROM pages WHERE stray)))",
                                {site, crawler})[0]
                         .view(0));
}

bool prune_crawls(Connection& connection) {
  return connection
             .query(R"(
    DELETE FROM crawls WHERE id = ANY(ARRAY(
      SELECT id FROM (SELECT id, at FROM crawls ORDER BY id LIMIT $1) oldest
      WHERE at < now() - $2::interval OR id <= (SELECT max(id) FROM crawls) - $3)))",
                    {kPrunedPerStep, kCrawlsLast, kMaxCrawls})
             .affected() == kPrunedPerStep;
}

}  // namespace prerenderd::storage
