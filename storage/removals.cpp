#include "storage/removals.h"

#include "scheduler/target/audit.h"
#include "storage/events.h"

namespace prerenderd::storage {
namespace {

std::vector<TargetId> lock_covered(Connection& connection, std::string_view prefix, bool exact) {
  return (exact ? connection.query("SELECT id FROM targets WHERE id = $1 FOR NO KEY UPDATE",
                                   {stable_hash(prefix)})
                : connection.query(
                      "SELECT id FROM targets WHERE starts_with(url, $1) ORDER BY id FOR NO KEY UPDATE",
                      {prefix}))
      .ids<TargetId>();
}

}  // namespace

void shelve(Connection& connection, std::span<const TargetId> targets) {
  const Param ids = Param::array(targets);
  connection.query(R"(
    UPDATE targets
    SET not_html = true, due_at = now() + interval '100 years', interval_s = 86400, priority = 0, requeue = false,
        lease = NULL, lease_expires_at = NULL, attempts = 0, rendered_generation = generation, verified = false,
        rendered_at = coalesce(rendered_at, now()), detected_at = NULL, backlog_at = NULL, backlog_rank = NULL,
        failed_at = NULL, failure = NULL
    WHERE id = ANY($1::bigint[]))",
                   {ids});
  const Rows served = connection.query(R"(
    WITH deleted AS (DELETE FROM snapshots WHERE target_id = ANY($1::bigint[]) RETURNING target_id, status),
         baselines AS (DELETE FROM baselines WHERE target_id = ANY($1::bigint[])),
         suspicions AS (DELETE FROM suspicions WHERE target_id = ANY($1::bigint[])),
         incidents AS (
           UPDATE incidents SET sentinels = ARRAY(SELECT unnest(sentinels) EXCEPT SELECT unnest($1::bigint[]))
           WHERE ended_at IS NULL AND sentinels && $1::bigint[]),
         audits AS (
           INSERT INTO audits (target_id, flaws, title, links) SELECT unnest($1::bigint[]), $2, '', '{}'
           ON CONFLICT (target_id) DO UPDATE SET flaws = $2, title = '', title_key = NULL, twin = false, links = '{}')
    SELECT DISTINCT id, site FROM deleted JOIN targets ON id = target_id WHERE status NOT IN (404, 410))",
                                       {ids, bit(Flaw::gone)});
  std::vector<Event> events;
  for (const Row& row : served)
    events.push_back({Event::Type::page_gone, row.as<SiteId>(1), {row.as<TargetId>(0)}});
  write_events(connection, events);
}

std::optional<Removed> remove_pages(Connection& connection, const std::string& prefix, bool exact) {
  std::optional<Removed> removed;
  connection.transaction([&] {
    const Rows rows = connection.query(R"(
      WITH known AS (SELECT id FROM removals WHERE prefix = $1 AND exact = $2), added AS (
        INSERT INTO removals (prefix, exact) SELECT $1, $2
        WHERE NOT EXISTS (SELECT FROM known) AND ($2 OR (SELECT count(*) FROM removals WHERE NOT exact) < $3) RETURNING id)
      SELECT id FROM known UNION ALL SELECT id FROM added)",
                                       {prefix, exact, kMaxRemovedPrefixes});
    if (rows.empty()) return;
    const std::vector<TargetId> targets = lock_covered(connection, prefix, exact);
    shelve(connection, targets);
    removed = Removed{rows[0].integer(0), targets.size()};
    touch_any_page(connection);
  });
  return removed;
}

bool undo_removal(Connection& connection, std::int64_t id) {
  bool found = false;
  connection.transaction([&] {
    const Rows rows = connection.query("DELETE FROM removals WHERE id = $1 RETURNING prefix, exact", {id});
    found = !rows.empty();
    if (!found) return;
    connection.query(R"(
      WITH restored AS (
        UPDATE targets SET not_html = false, due_at = now(), interval_s = 0, rendered_at = NULL, rendered_from = NULL,
                           lease = NULL, lease_expires_at = NULL, attempts = 0
        WHERE id = ANY($1::bigint[]) AND removal_of(url) IS NULL RETURNING id)
      DELETE FROM audits WHERE target_id IN (SELECT id FROM restored))",
                     {Param::array(lock_covered(connection, rows[0].view(0), rows[0].boolean(1)))});
    touch_any_page(connection);
  });
  return found;
}

std::optional<std::int64_t> removal_of(Connection& connection, std::string_view url) {
  const Rows rows = connection.query("SELECT removal_of($1)", {url});
  return rows[0].null(0) ? std::nullopt : std::optional(rows[0].integer(0));
}

}  // namespace prerenderd::storage
