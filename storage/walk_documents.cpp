#include "storage/walk_documents.h"

#include <algorithm>

namespace prerenderd::storage {
namespace {

using sitemap::Document;
using sitemap::Page;

constexpr std::size_t kPackedPageBytes = 12;
constexpr int kOpenTrials = 8;
constexpr std::size_t kTrialCandidates = 1000;

// Two sites may read the same sitemap.
std::int64_t id_of(const Document& document, SiteId site) {
  return stable_hash(document.url) ^ static_cast<std::int64_t>(site);
}

// Little-endian, whatever the node is.
char* put(char* at, std::uint64_t value, int bytes) {
  for (int each = 0; each < bytes; ++each) *at++ = static_cast<char>(value >> (8 * each));
  return at;
}

std::uint64_t get(const char* at, int bytes) {
  std::uint64_t value = 0;
  for (int each = 0; each < bytes; ++each)
    value |= std::uint64_t{static_cast<unsigned char>(at[each])} << (8 * each);
  return value;
}

Param packed(const std::vector<Page>& pages) {
  std::string bytes(pages.size() * kPackedPageBytes, '\0');
  char* at = bytes.data();
  for (const Page& page : pages) at = put(put(at, static_cast<std::uint64_t>(page.id), 8), page.lastmod, 4);
  return Bytea{bytes};
}

std::vector<Page> unpack(const std::string& bytes) {
  std::vector<Page> pages(bytes.size() / kPackedPageBytes);
  const char* at = bytes.data();
  for (Page& page : pages) {
    page = {static_cast<TargetId>(get(at, 8)), static_cast<sitemap::Lastmod>(get(at + 8, 4))};
    at += kPackedPageBytes;
  }
  return pages;
}

Document document_from(const Row& row) {
  Document document{.url = row.text(0),
                    .validators = {row.text(1), row.text(2)},
                    .read_at = *row.time(3),
                    .keyed_by = row.integer(4),
                    .skipped = row.as<std::size_t>(5),
                    .pages = unpack(row.bytes(6)),
                    .departed = unpack(row.bytes(7)),
                    .believed = row.as<std::size_t>(8),
                    .held_since = row.time(9),
                    .trust = {row.as<int>(10), row.as<int>(11), row.as<sitemap::Lastmod>(12), row.time(13)},
                    .from_robots = row.boolean(15)};
  std::string_view children = row.view(14);
  for (std::size_t end = 0; (end = children.find('\n')) != std::string_view::npos;
       children.remove_prefix(end + 1)) {
    document.children.emplace_back(children.substr(0, end));
  }
  return document;
}

// Visible text decides, since markup may differ in every render. A trial with no verdict in 8 days lapses.
void judge_trials(Connection& connection) {
  connection.transaction([&] {
    const Rows verdicts = connection.query(R"(
      WITH judged AS (
        DELETE FROM lastmod_trials l USING targets t
        WHERE t.id = l.target_id AND t.rendered_from > l.opened_at
        RETURNING sitemap_id,
                  l.text_hash <> (SELECT min(text_hash) FROM snapshots WHERE target_id = t.id) AS moved)
      SELECT s.id, s.trials, s.changed, count(*), count(*) FILTER (WHERE moved)
      FROM judged JOIN sitemaps s ON s.id = sitemap_id GROUP BY s.id)");
    for (const Row& row : verdicts) {
      sitemap::Trust trust{row.as<int>(1), row.as<int>(2)};
      trust.add_verdicts(row.as<int>(3), row.as<int>(4));
      connection.query("UPDATE sitemaps SET trials = $2, changed = $3 WHERE id = $1",
                       {row.integer(0), trust.trials, trust.changed});
    }
    connection.query("DELETE FROM lastmod_trials WHERE opened_at < now() - interval '8 days'");
  });
}

}  // namespace

sitemap::Documents load_documents(Connection& connection, SiteId site) {
  judge_trials(connection);
  sitemap::Documents documents;
  connection.transaction([&] {
    connection.query(R"(
      DECLARE documents NO SCROLL CURSOR FOR
      SELECT url, etag, last_modified, date_part('epoch', read_at), keyed_by, skipped, pages, departed, believed,
             date_part('epoch', held_since), trials, changed, stamp, date_part('epoch', stamped_at), children,
             from_robots
      FROM sitemaps WHERE site = $1)",
                     {site});
    for (bool more = true; more;) {
      const Rows rows = connection.query("FETCH 8 FROM documents");
      for (const Row& row : rows) documents.emplace(row.text(0), document_from(row));
      more = !rows.empty();
    }
    connection.query("CLOSE documents");
  });
  return documents;
}

void save_document(Connection& connection, WalkNumber walk, const Document& document, bool pages_differ) {
  std::string children;
  for (const std::string& child : document.children) children.append(child).append("\n");
  connection.transaction([&] {
    const SiteId site = site_of(connection, walk);
    connection.query(
        R"(
      INSERT INTO sitemaps AS s (id, url, etag, last_modified, read_at, keyed_by, skipped, believed, held_since,
                                 trials, changed, stamp, stamped_at, children, departed, pages, from_robots, site)
      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, coalesce($16::bytea, ''), $17, $18)
      ON CONFLICT (id) DO UPDATE
      SET etag = $3, last_modified = $4, read_at = $5, keyed_by = $6, skipped = $7, believed = $8, held_since = $9,
          trials = $10, changed = $11, stamp = $12, stamped_at = $13, children = $14, departed = $15,
          pages = coalesce($16, s.pages), from_robots = $17)",
        {id_of(document, site), document.url, document.validators.etag, document.validators.last_modified,
         document.read_at, document.keyed_by, document.skipped, document.believed, document.held_since,
         document.trust.trials, document.trust.changed, document.trust.stamp, document.trust.stamped_at,
         children, packed(document.departed), pages_differ ? packed(document.pages) : Param(std::nullopt),
         document.from_robots, site});
    count_in_walk(connection, walk, {});
  });
}

void forget_document(Connection& connection, WalkNumber walk, const Document& document) {
  connection.transaction([&] {
    connection.query("DELETE FROM sitemaps WHERE id = $1", {id_of(document, site_of(connection, walk))});
    count_in_walk(connection, walk, {});
  });
}

std::vector<Page> open_trials(Connection& connection, const Document& document, std::span<const Page> moved,
                              SiteId site) {
  moved = moved.first(std::min(moved.size(), kTrialCandidates));
  const Rows rows = connection.query(R"(
    INSERT INTO lastmod_trials (sitemap_id, target_id, text_hash)
    SELECT s.id, target_id, min(text_hash) FROM sitemaps s, snapshots
    WHERE s.id = $1 AND target_id = ANY($2::bigint[]) GROUP BY s.id, target_id
    ORDER BY target_id LIMIT greatest($3 - (SELECT count(*) FROM lastmod_trials WHERE sitemap_id = $1), 0)
    ON CONFLICT DO NOTHING RETURNING target_id)",
                                     {id_of(document, site), Param::array(moved, &Page::id), kOpenTrials});
  std::vector<Page> opened;
  for (const TargetId id : rows.ids<TargetId>())
    opened.push_back(*std::ranges::lower_bound(moved, id, {}, &Page::id));
  return opened;
}

}  // namespace prerenderd::storage
