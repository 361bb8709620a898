#pragma once

#include <nlohmann/json_fwd.hpp>

#include "scheduler/target/audit.h"
#include "scheduler/target/body.h"
#include "storage/postgres/connection.h"

// Writing a snapshot queues its page for the audit, which reads the stored body and renders nothing.
namespace prerenderd::storage {

struct Unaudited {
  std::int64_t entry = 0;  // in the queue
  TargetId target{};
  std::string url;
  SiteId site{};
  bool shell_title = false;
  std::optional<std::int64_t> etag;  // nothing if it has no snapshot
  int status = 0;
  std::string headers;
  Body body;
  std::optional<Audit> audit;  // for the caller to fill in, if there is a body to read
};

// The first few of the queue, which stay in it.
std::vector<Unaudited> read_unaudited(Connection& connection);
// Takes them out of the queue, and stores the audits of those whose snapshot is still the same.
void save_audits(Connection& connection, std::span<const Unaudited> pages);
// True if pages are queued and no other node is at them. The caller then has `spell` to itself.
bool take_audit_turn(Connection& connection, Duration spell);

// A condition on `t`, a row of targets.
std::string has_finding(Flaw flaw);

// `findings`, for each kind that some page has, and how many pages are `audited` and `unaudited`.
nlohmann::json audit_report(Connection& connection, std::optional<SiteId> site);
// The `findings` and `broken_links` of one page.
nlohmann::json page_audit(Connection& connection, TargetId target);

}  // namespace prerenderd::storage
