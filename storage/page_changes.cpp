#include "storage/page_changes.h"

namespace prerenderd::storage {

void log_page_changes(Connection& connection, std::span<const TargetId> targets) {
  if (targets.empty()) return;
  connection.query("INSERT INTO page_changes (target_ids) VALUES ($1)", {Param::array(targets)});
}

void log_all_pages_changed(Connection& connection) {
  connection.query("INSERT INTO page_changes (target_ids) VALUES (NULL)");
}

}  // namespace prerenderd::storage
