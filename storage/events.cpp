#include "storage/events.h"

#include <map>

#include "storage/feed.h"

namespace prerenderd::storage {

void write_events(Connection& connection, std::span<const Event> events) {
  std::map<std::tuple<Event::Type, SiteId, std::optional<IncidentId>>, std::vector<TargetId>> rows;
  for (const Event& event : events) {
    auto& targets = rows[{event.type, event.site, event.incident}];
    targets.insert(targets.end(), event.targets.begin(), event.targets.end());
  }
  for (const auto& [key, targets] : rows) {
    const auto& [type, site, incident] = key;
    connection.query("INSERT INTO events (type, site, incident_id, target_ids) VALUES ($1, $2, $3, $4)",
                     {name_of(type), site, incident, Param::array(targets)});
    add_to_feed(connection, {type, site, targets, incident});
  }
}

void touch_pages(Connection& connection, std::span<const TargetId> targets) {
  if (!targets.empty()) write_events(connection, {{{.targets = {targets.begin(), targets.end()}}}});
}

void touch_any_page(Connection& connection) {
  write_events(connection, {{{Event::Type::any_page_touched}}});
}

TouchedPages pages_touched_since(Connection& connection, const std::optional<EventPosition>& position) {
  constexpr std::size_t kMostTargets = 100'000;
  const Connection::KeepPlans keep(connection);
  // Transactions commit out of order, so the position is a snapshot and not the highest id seen. A restore,
  // a failover or a crash can use ids again, so it also holds the time of the statistics, which those reset.
  const Rows rows = connection.query(
      R"(
    SELECT pg_current_snapshot(), life,
           life IS DISTINCT FROM $2 OR pg_snapshot_xmax($1) > pg_snapshot_xmax(pg_current_snapshot()), NULL
    FROM concat(rfc3339(pg_stat_get_bgwriter_stat_reset_time())) AS life
    UNION ALL
    (SELECT NULL, target::text, type = $4, xid
     FROM events LEFT JOIN LATERAL unnest(target_ids) AS target ON true
     WHERE xid >= pg_snapshot_xmin($1) AND xid < pg_snapshot_xmax(pg_current_snapshot()) -- a range is taken to be narrow
       AND NOT pg_visible_in_snapshot(xid, $1) LIMIT $3))",
      {position ? Param(position->snapshot) : std::nullopt, position ? Param(position->life) : std::nullopt,
       kMostTargets, name_of(Event::Type::any_page_touched)});
  TouchedPages changes{.all = rows.size() > kMostTargets};
  for (const Row& row : rows) {
    if (!row.null(0)) {
      changes.position = {row.text(0), row.text(1)};
    } else if (!row.null(1)) {
      changes.targets.push_back(row.as<TargetId>(1));
      changes.newest = std::max(changes.newest, row.as<TransactionId>(3));
    }
    changes.all = changes.all || row.boolean(2);
  }
  return changes;
}

}  // namespace prerenderd::storage
