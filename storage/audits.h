#pragma once

#include <nlohmann/json_fwd.hpp>

#include "scheduler/target/audit.h"
#include "storage/postgres/connection.h"

// Writing a snapshot queues its page for the audit, which reads the stored body and renders nothing.
namespace prerenderd::storage {

// Audits a few queued pages. False if none was queued.
bool audit_some(Connection& connection, const Site& site);

// A condition on `t`, a row of targets.
std::string has_finding(Flaw flaw);

// `findings`, for each kind that some page has, and how many pages are `audited` and `unaudited`.
nlohmann::json audit_report(Connection& connection, std::optional<SiteId> site);
// The `findings` and `broken_links` of one page.
nlohmann::json page_audit(Connection& connection, TargetId target);

}  // namespace prerenderd::storage
