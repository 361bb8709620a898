#include "storage/canaries.h"

namespace prerenderd::storage {

CanaryState read_canary(Connection& connection, const std::string& rule) {
  const Rows rows = connection.query(R"(
    WITH created AS (INSERT INTO canaries (rule) VALUES ($1) ON CONFLICT DO NOTHING)
    SELECT date_part('epoch', now() - probed_at), date_part('epoch', now() - tripped_at), date_part('epoch', tripped_at)
    FROM canaries WHERE rule = $1)",
                                     {rule});
  if (rows.empty()) return {};
  return {rows[0].duration(0), rows[0].null(1) ? std::nullopt : std::optional(rows[0].duration(1)),
          rows[0].time(2)};
}

void note_canary(Connection& connection, const std::string& rule, bool tripped) {
  connection.query(R"(
    UPDATE canaries
    SET probed_at = now(), in_doubt = in_doubt OR $2, tripped_at = CASE WHEN $2 THEN now() ELSE tripped_at END
    WHERE rule = $1)",
                   {rule, tripped});
}

void end_doubt(Connection& connection, const std::string& rule) {
  connection.query("UPDATE canaries SET in_doubt = false WHERE rule = $1", {rule});
}

}  // namespace prerenderd::storage
