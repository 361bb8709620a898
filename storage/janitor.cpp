#include "storage/janitor.h"

#include "scheduler/target/lease.h"
#include "storage/events.h"

namespace prerenderd::storage {

std::vector<TargetId> retire_targets(Connection& connection, Duration unasked, Duration gone) {
  // Links are seen only when their page is rendered, which may be weeks apart.
  constexpr Duration kLinkLasts = std::chrono::days(30);
  std::vector<TargetId> retired;
  connection.transaction([&] {
    // A refresh that was accepted gets its render first.
    retired = connection
                  .query(R"(
      DELETE FROM targets WHERE id IN (
        SELECT id FROM targets t
        WHERE NOT listed AND unlisted_at < now() - least($1::interval, $2::interval)
          AND (greatest(unlisted_at, asked_at) < now() - $1::interval OR gone_since < now() - $2::interval)
          AND (priority = 0 OR priority >= $4::real) AND coalesce(lease_expires_at < now(), true)
          AND NOT EXISTS (SELECT FROM links WHERE target_id = t.id AND linked_at > now() - $5::interval)
        LIMIT $3 FOR UPDATE SKIP LOCKED)
      RETURNING id)",
                         {unasked, gone, kRetiredPerStep, priority::kDiscovered, kLinkLasts})
                  .ids<TargetId>();
    touch_pages(connection, retired);
  });
  return retired;
}

void prune(Connection& connection) {
  connection.query(R"(
    WITH events AS (DELETE FROM events WHERE at < now() - interval '10 minutes'),
         days AS (DELETE FROM crawl_days WHERE day < current_date - 90),
         channels AS (DELETE FROM channels WHERE next_at < now() - interval '1 day'),
         incidents AS (DELETE FROM incidents WHERE ended_at < now() - interval '7 days'),
         acceptances AS (DELETE FROM acceptances WHERE accepted_at < now() - interval '1 day'),
         credentials AS (
           DELETE FROM credentials c WHERE id IN (
             SELECT id FROM credentials c WHERE NOT EXISTS (SELECT FROM sources WHERE credentials_id = c.id)
             FOR UPDATE SKIP LOCKED)),
         budgets AS (DELETE FROM origin_budgets WHERE day < current_date - 7),
         nodes AS (DELETE FROM nodes WHERE seen_at < now() - interval '10 minutes'),
         by_site AS (
           UPDATE census SET counts = counts || '{"by_site": {}}'
           WHERE minute BETWEEN now() - interval '1 hour' AND (SELECT max(minute) FROM census) - interval '1 minute'
             AND counts -> 'by_site' <> '{}'),
         counts AS (DELETE FROM census WHERE minute < now() - interval '1 day')
    DELETE FROM distrusted_routes WHERE missed_at < now() - interval '30 days')");
}

}  // namespace prerenderd::storage
