#include "storage/janitor.h"

#include "storage/page_changes.h"
#include "storage/spread.h"

namespace prerenderd::storage {

std::vector<TargetId> retire_targets(Connection& connection, Duration unasked, Duration gone) {
  std::vector<TargetId> retired;
  connection.transaction([&] {
    // A refresh that was accepted gets its render first.
    retired = connection
                  .query(R"(
      DELETE FROM targets WHERE id IN (
        SELECT id FROM targets
        WHERE NOT listed AND unlisted_at < now() - least($1::interval, $2::interval)
          AND (greatest(unlisted_at, asked_at) < now() - $1::interval OR gone_since < now() - $2::interval)
          AND (priority = 0 OR priority >= 5e8) AND coalesce(lease_expires_at < now(), true)
        LIMIT $3 FOR UPDATE SKIP LOCKED)
      RETURNING id)",
                         {unasked, gone, kRetiredPerStep})
                  .ids<TargetId>();
    log_page_changes(connection, retired);
  });
  return retired;
}

std::optional<std::vector<TargetId>> apply_distrust(Connection& connection, Duration verified_interval) {
  constexpr std::size_t kScanned = 5000;
  std::optional<std::vector<TargetId>> changed;
  connection.transaction([&] {
    const Rows next = connection.query(
        "SELECT route, apply_from FROM distrusted_routes WHERE apply_from IS NOT NULL LIMIT 1 FOR UPDATE "
        "SKIP LOCKED");
    if (next.empty()) return;
    const Rows scanned = connection.query(
        "SELECT id, verified AND route = $1 FROM targets WHERE id >= $2 ORDER BY id LIMIT $3",
        {next[0].integer(0), next[0].integer(1), kScanned});
    std::vector<TargetId> verified;
    for (const Row& row : scanned) {
      if (row.boolean(1)) verified.push_back(row.as<TargetId>(0));
    }
    changed = reverify(connection, verified, verified_interval);
    log_page_changes(connection, *changed);
    connection.query(
        "UPDATE distrusted_routes SET apply_from = $2 WHERE route = $1",
        {next[0].integer(0),
         scanned.size() < kScanned ? std::nullopt : std::optional(scanned[kScanned - 1].integer(0))});
  });
  return changed;
}

void prune(Connection& connection) {
  connection.query(R"(
    WITH changes AS (DELETE FROM page_changes WHERE logged_at < now() - interval '10 minutes'),
         nodes AS (DELETE FROM nodes WHERE seen_at < now() - interval '10 minutes'),
         counts AS (DELETE FROM census WHERE minute < now() - interval '1 day')
    DELETE FROM distrusted_routes WHERE missed_at < now() - interval '30 days')");
}

}  // namespace prerenderd::storage
