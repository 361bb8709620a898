#include "storage/walk_targets.h"

#include <fmt/format.h>

#include <algorithm>

#include "storage/backlog.h"

namespace prerenderd::storage {
namespace {

using sitemap::Listing;
using sitemap::Standing;

TargetId id_of(const Listing& listing) {
  return listing.page.id;
}

std::optional<sitemap::Lastmod> lastmod_of(const Listing& listing) {
  return listing.page.lastmod == sitemap::kNoLastmod ? std::nullopt : std::optional(listing.page.lastmod);
}

// Keys are printable ASCII with no backslash, so COPY needs nothing escaped.
void format_row(std::string& row, SiteId site, const Listing& listing, WallTime now) {
  const WallTime due = now + listing.due_in;
  const auto day = std::chrono::floor<std::chrono::days>(due);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss time(due - day);
  fmt::memory_buffer text;
  fmt::format_to(fmt::appender(text), "{}\t{}\t{}-{:02}-{:02} {}:{:02}:{:02}.{:03}+0\tt\t",
                 static_cast<std::int64_t>(site), static_cast<std::int64_t>(listing.page.id),
                 static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                 static_cast<unsigned>(date.day()), time.hours().count(), time.minutes().count(),
                 time.seconds().count(), time.subseconds().count());
  row.append(text.data(), text.size());
  row.append(lastmod_of(listing) ? fmt::format_int(listing.page.lastmod).c_str() : "\\N");
  row.append("\t").append(listing.url);
}

WalkCounts copy_new(Connection& connection, SiteId site, std::span<const Listing> listings) {
  const WallTime now = *connection.query("SELECT date_part('epoch', now())")[0].time(0);
  auto next = listings.begin();
  connection.copy("targets", {"site", "id", "due_at", "listed", "lastmod", "url"}, [&](std::string& row) {
    if (next == listings.end()) return false;
    format_row(row, site, *next++, now);
    return true;
  });
  return {.created = listings.size(),
          .created_soon = static_cast<std::size_t>(std::ranges::count(listings, true, &Listing::soon))};
}

WalkCounts upsert(Connection& connection, SiteId site, std::span<const Listing> listings) {
  // A row that was inserted, not updated, has no xmax.
  const Rows rows =
      connection.query(R"(
    INSERT INTO targets AS t (site, id, due_at, listed, lastmod, url)
    SELECT $5, id, now() + due_in, true, lastmod, url
    FROM unnest($1::bigint[], $2::interval[], $3::bigint[], $4::text[]) AS page (id, due_in, lastmod, url)
    ON CONFLICT (id) DO UPDATE
    SET listed = true, dropped = false, unlisted_at = NULL, lastmod = excluded.lastmod,
        due_at = CASE WHEN t.rendered_at IS NULL AND t.lease IS NULL AND t.attempts = 0
                      THEN least(t.due_at, excluded.due_at) ELSE t.due_at END
    WHERE NOT t.listed
    RETURNING id, xmax = 0, rendered_at IS NULL AND lease IS NULL AND attempts = 0)",
                       {Param::array(listings, id_of), Param::array(listings, &Listing::due_in),
                        Param::array(listings, lastmod_of), Param::array(listings, &Listing::url), site});
  WalkCounts counts;
  for (const Row& row : rows) {
    if (row.boolean(1)) ++counts.created;
    if (row.boolean(2) && std::ranges::lower_bound(listings, row.as<TargetId>(0), {}, id_of)->soon) {
      ++counts.created_soon;
    }
  }
  return counts;
}

}  // namespace

sitemap::Inventory take_inventory(Connection& connection, SiteId site) {
  sitemap::Inventory inventory;
  connection.transaction([&] {
    // In the order of the site's index, the table would be read at random.
    connection.query("SET LOCAL enable_indexscan = off");
    connection.query(R"(
      DECLARE inventory NO SCROLL CURSOR FOR
      SELECT id, CASE WHEN listed THEN 1
                      WHEN rendered_at IS NULL AND lease IS NULL AND attempts = 0 THEN 3
                      ELSE 2 END
      FROM targets WHERE site = $1)",
                     {site});
    for (bool more = true; more;) {
      const Rows rows = connection.query("FETCH 20000 FROM inventory");
      for (const Row& row : rows) inventory[row.as<TargetId>(0)].standing = row.as<Standing>(1);
      more = !rows.empty();
    }
    connection.query("CLOSE inventory");
  });
  return inventory;
}

std::size_t fast_path_allowance(Connection& connection, std::size_t cap, Duration window, SiteId site) {
  const Rows rows = connection.query(R"(
    WITH expired AS (DELETE FROM fast_path_grants WHERE granted_at <= now() - $1::interval)
    SELECT coalesce(sum(targets), 0) FROM fast_path_grants WHERE granted_at > now() - $1::interval AND site = $2)",
                                     {window, site});
  return cap - std::min(cap, rows[0].as<std::size_t>(0));
}

WalkCounts list_targets(Connection& connection, WalkNumber walk, std::span<Listing> listings) {
  std::ranges::sort(listings, {}, id_of);
  WalkCounts counts;
  const auto store = [&](auto write) {
    connection.transaction([&] {
      const SiteId site = site_of(connection, walk);
      counts = write(connection, site, listings);
      if (counts.created_soon > 0) {
        connection.query("INSERT INTO fast_path_grants (targets, site) VALUES ($1, $2)",
                         {counts.created_soon, site});
      }
      connection.query("UPDATE walk SET owes_listings = true WHERE NOT owes_listings AND number = $1",
                       {walk});
      count_in_walk(connection, walk, counts);
    });
  };

  if (std::ranges::all_of(listings, [](const Listing& each) { return each.standing == Standing::absent; })) {
    try {
      store(copy_new);
      return counts;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // COPY is much the faster, but fails if a request has just created one of these. Other errors recur
      // below.
    }
  }
  store(upsert);
  return counts;
}

std::size_t unlist_targets(Connection& connection, WalkNumber walk, std::span<const TargetId> targets,
                           Duration span) {
  std::size_t unlisted = 0;
  connection.transaction([&] {
    unlisted = connection
                   .query(R"(
      WITH locked AS MATERIALIZED (
        SELECT id FROM targets WHERE id = ANY($1::bigint[]) AND listed ORDER BY id FOR NO KEY UPDATE)
      UPDATE targets t
      SET listed = false, dropped = true, unlisted_at = now(), requeue = requeue OR lease IS NOT NULL,
          due_at = CASE WHEN lease IS NULL THEN least(due_at, now() + abs(t.id % $2) * interval '1 ms')
                        ELSE due_at END
      FROM locked WHERE t.id = locked.id)",
                          {Param::array(targets), std::max(span, 1ms).count()})
                   .affected();
    count_in_walk(connection, walk, {.unlisted = unlisted});
  });
  return unlisted;
}

std::size_t follow_hints(Connection& connection, WalkNumber walk, std::span<const sitemap::Page> moved) {
  std::vector<TargetId> hinted;
  connection.transaction([&] {
    hinted =
        connection
            .query(R"(
      WITH locked AS MATERIALIZED (
        SELECT id, page.lastmod
        FROM unnest($1::bigint[], $2::bigint[]) AS page (id, lastmod) JOIN targets t USING (id)
        WHERE t.lastmod IS DISTINCT FROM page.lastmod ORDER BY id FOR NO KEY UPDATE OF t)
      UPDATE targets t SET lastmod = locked.lastmod FROM locked WHERE t.id = locked.id RETURNING t.id)",
                   {Param::array(moved, &sitemap::Page::id), Param::array(moved, &sitemap::Page::lastmod)})
            .ids<TargetId>();
    hint_targets(connection, hinted);
    count_in_walk(connection, walk, {});
  });
  return hinted.size();
}

}  // namespace prerenderd::storage
