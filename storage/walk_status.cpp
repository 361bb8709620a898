#include "storage/walk_status.h"

#include <nlohmann/json.hpp>

namespace prerenderd::storage {
namespace {

using nlohmann::json;

json time_or_null(const Row& row, int column) {
  const std::optional<WallTime> time = row.time(column);
  return time ? json(rfc3339(*time)) : json();
}

json text_or_null(const Row& row, int column) {
  return row.view(column).empty() ? json() : json(row.text(column));
}

json held_sitemaps(Connection& connection) {
  json held = json::array();
  for (const Row& row : connection.query(R"(
         SELECT url, date_part('epoch', held_since), believed, length(departed) / 12
         FROM sitemaps WHERE held_since IS NOT NULL ORDER BY held_since, url LIMIT 100)")) {
    held.push_back({{"url", row.text(0)},
                    {"since", time_or_null(row, 1)},
                    {"had", row.integer(2)},
                    {"lost", row.integer(3)}});
  }
  return held;
}

}  // namespace

void request_walk(Connection& connection) {
  connection.query("UPDATE walk SET requested = true");
}

json walk_status(Connection& connection) {
  const Rows rows = connection.query(R"(
    SELECT CASE WHEN EXISTS (SELECT FROM singletons s
                             WHERE role = 'ingest' AND s.node_id = w.node_id AND expires_at > now()) THEN 'walking'
                WHEN requested OR next_at <= now() THEN 'due'
                ELSE 'idle' END,
           date_part('epoch', started_at), date_part('epoch', CASE WHEN requested THEN now() ELSE next_at END),
           sitemaps, sitemaps_left, urls, created, created_soon, unlisted, skipped,
           date_part('epoch', ended_at), seconds, outcome, message, warning
    FROM walk w)");
  const Row row = rows[0];
  return {{"state", row.text(0)},
          {"started_at", time_or_null(row, 1)},
          {"next_at", row.view(0) == "walking" ? json() : time_or_null(row, 2)},
          {"sitemaps", row.integer(3)},
          {"sitemaps_left", row.integer(4)},
          {"urls", row.integer(5)},
          {"created", row.integer(6)},
          {"created_soon", row.integer(7)},
          {"unlisted", row.integer(8)},
          {"skipped", row.integer(9)},
          {"ended_at", time_or_null(row, 10)},
          {"seconds", row.null(11) ? json() : json(row.real(11))},
          {"outcome", text_or_null(row, 12)},
          {"message", text_or_null(row, 13)},
          {"warning", text_or_null(row, 14)},
          {"held", held_sitemaps(connection)}};
}

}  // namespace prerenderd::storage
