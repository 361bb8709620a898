#include "storage/audits.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "storage/bodies.h"
#include "storage/removals.h"

namespace prerenderd::storage {
namespace {

using nlohmann::json;

// It bounds the bodies that are in memory at once.
constexpr int kAuditedPerStep = 50;

struct AuditRow {
  TargetId target;
  std::optional<std::int64_t> title_key;
  Audit audit;
};

void write_audits(Connection& connection, const std::vector<AuditRow>& rows) {
  const Param titles = Param::array(rows, &AuditRow::title_key);
  connection.query(
      R"(
    INSERT INTO audits (target_id, title_key, flaws, title, links)
    SELECT id, title_key, flaws, title, links::bigint[]
    FROM unnest($1::bigint[], $2::bigint[], $3::int[], $4::text[], $5::text[]) AS n(id, title_key, flaws, title, links)
    ON CONFLICT (target_id) DO UPDATE
    SET title_key = excluded.title_key, flaws = excluded.flaws, title = excluded.title, links = excluded.links, twin = false)",
      {Param::array(rows, &AuditRow::target), titles,
       Param::array(rows, [](const AuditRow& row) { return row.audit.flaws; }),
       Param::array(rows, [](const AuditRow& row) { return row.audit.title; }),
       Param::array(rows, [](const AuditRow& row) { return Param::array(row.audit.links).text(); })});
  // The mark spares a search for duplicates from comparing every title.
  connection.query(R"(
    UPDATE audits SET twin = true
    WHERE NOT twin AND title_key = ANY(ARRAY(
      SELECT key FROM unnest($1::bigint[]) AS key WHERE EXISTS (SELECT FROM audits WHERE title_key = key OFFSET 1))))",
                   {titles});
}

// A condition on `t` and its row `a` of audits.
std::string condition_of(Flaw flaw) {
  if (flaw == Flaw::duplicate_title)
    return "a.twin AND EXISTS (SELECT FROM audits b WHERE b.title_key = a.title_key OFFSET 1)";
  if (flaw == Flaw::broken_link) {
    return fmt::format(R"(a.target_id IN (
      SELECT l.target_id FROM audits g, LATERAL (SELECT target_id FROM audits WHERE links @> ARRAY[g.target_id] OFFSET 0) l
      WHERE g.flaws & {0} = {0}))",
                       bit(Flaw::gone));
  }
  const bool if_listed = flaw == Flaw::noindex || flaw == Flaw::redirect || flaw == Flaw::gone;
  // The planner takes an equality for rare, and an inequality for nearly always true.
  return fmt::format("a.flaws & {0} = {0}{1}", bit(flaw), if_listed ? " AND t.listed" : "");
}

json described(const FindingKind& kind) {
  return {{"kind", kind.name}, {"severity", kind.error ? "error" : "warning"}, {"advice", kind.advice}};
}

}  // namespace

std::vector<Unaudited> read_unaudited(Connection& connection) {
  std::vector<Unaudited> pages;
  for (const Row& row : connection.query(R"(
         SELECT q.id, q.target_id, t.url, t.site, shell_title, etag, status, headers, body, object_address(store, digest)
         FROM (SELECT * FROM unaudited ORDER BY id LIMIT $1) q LEFT JOIN targets t ON t.id = q.target_id
         LEFT JOIN LATERAL (SELECT * FROM snapshots WHERE target_id = t.id ORDER BY device LIMIT 1) s ON true
         ORDER BY q.id)",
                                         {kAuditedPerStep})) {
    pages.push_back({row.integer(0), row.as<TargetId>(1), row.text(2), row.as<SiteId>(3), row.boolean(4),
                     row.null(5) ? std::nullopt : std::optional(row.integer(5)), row.as<int>(6), row.text(7),
                     body_in(row, 8, 9)});
  }
  return pages;
}

void save_audits(Connection& connection, std::span<const Unaudited> pages) {
  connection.transaction([&] {
    // One node at a time, so that the facts of an old body never replace those of a new one.
    connection.query("SELECT pg_advisory_xact_lock('unaudited'::regclass::oid::bigint)");
    const Rows current = connection.query(
        R"(
      WITH taken AS (DELETE FROM unaudited WHERE id = ANY($1::bigint[]) RETURNING id, target_id)
      SELECT DISTINCT ON (t.id) place - 1, removal_of(t.url) IS NOT NULL
      FROM taken JOIN unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY AS n(id, etag, place) USING (id)
      JOIN targets t ON t.id = target_id
      WHERE n.etag IS NOT DISTINCT FROM (SELECT etag FROM snapshots WHERE target_id = t.id ORDER BY device LIMIT 1)
      ORDER BY t.id, place DESC)",
        {Param::array(pages, &Unaudited::entry), Param::array(pages, &Unaudited::etag)});
    std::vector<AuditRow> rows;
    std::vector<TargetId> removed;
    std::vector<TargetId> bare;
    for (const Row& row : current) {
      const Unaudited& page = pages[row.as<std::size_t>(0)];
      if (row.boolean(1) || !page.audit) {
        (row.boolean(1) ? removed : bare).push_back(page.target);
        continue;
      }
      AuditRow& added = rows.emplace_back(AuditRow{page.target, {}, *page.audit});
      if (page.audit->indexable)
        added.title_key = stable_hash(page.audit->title) ^ static_cast<std::int64_t>(page.site);
    }
    if (!removed.empty()) shelve(connection, removed);
    if (!bare.empty())
      connection.query("DELETE FROM audits WHERE target_id = ANY($1::bigint[])", {Param::array(bare)});
    if (!rows.empty()) write_audits(connection, rows);
  });
}

bool take_audit_turn(Connection& connection, Duration spell) {
  return connection
             .query(R"(
    UPDATE cluster SET auditing_until = now() + $1::interval
    WHERE auditing_until < now() AND (SELECT min(id) FROM unaudited) IS NOT NULL)",
                    {spell})
             .affected() > 0;
}

std::string has_finding(Flaw flaw) {
  return fmt::format("EXISTS (SELECT FROM audits a WHERE a.target_id = t.id AND {})", condition_of(flaw));
}

json audit_report(Connection& connection, std::optional<SiteId> site) {
  std::string counts;
  for (const FindingKind& kind : finding_kinds())
    counts += fmt::format(", count(*) FILTER (WHERE {})", condition_of(kind.flaw));
  const Rows rows = connection.query(fmt::format(R"(
    SELECT count(*), (SELECT count(DISTINCT target_id) FROM unaudited) {}
    FROM audits a JOIN targets t ON t.id = a.target_id WHERE t.site = $1 OR $1 IS NULL)",
                                                 counts),
                                     {site});
  json findings = json::array();
  int column = 2;
  for (const FindingKind& kind : finding_kinds()) {
    if (const std::int64_t pages = rows[0].integer(column++); pages > 0)
      findings.emplace_back(described(kind))["pages"] = pages;
  }
  return {{"findings", findings}, {"audited", rows[0].integer(0)}, {"unaudited", rows[0].integer(1)}};
}

json page_audit(Connection& connection, TargetId target) {
  json report{{"findings", json::array()}, {"broken_links", json::array()}};
  for (const Row& row : connection.query(R"(
         SELECT t.url FROM audits a JOIN audits g ON g.target_id = ANY(a.links) JOIN targets t ON t.id = g.target_id
         WHERE a.target_id = $1 AND g.flaws & $2::int <> 0 ORDER BY 1 LIMIT 20)",
                                         {target, bit(Flaw::gone)}))
    report["broken_links"].push_back(row.text(0));
  std::string tests;
  for (const FindingKind& kind : finding_kinds())
    tests += ", " + (kind.flaw == Flaw::broken_link ? "$2::boolean" : condition_of(kind.flaw));
  for (const Row& row : connection.query(
           fmt::format("SELECT t.id {} FROM audits a JOIN targets t ON t.id = a.target_id WHERE t.id = $1",
                       tests),
           {target, !report["broken_links"].empty()})) {
    int column = 1;
    for (const FindingKind& kind : finding_kinds()) {
      if (row.boolean(column++)) report["findings"].push_back(described(kind));
    }
  }
  return report;
}

}  // namespace prerenderd::storage
