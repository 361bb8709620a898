#pragma once

#include <nlohmann/json_fwd.hpp>

#include "scheduler/target/audit.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// The values of PageFilter::state. The states overlap.
std::vector<std::string_view> page_states();

// Whatever is empty lets every page through.
struct PageFilter {
  std::optional<SiteId> site;
  std::string state;
  std::optional<Flaw> finding;
  std::string prefix;
  std::string because;       // part of a reason for being unverified
  std::string unfetched_by;  // a crawler that has never fetched the page, which is listed; or "any"
  std::optional<std::int64_t> after;
  int limit = 0;
};

// `pages` in the order of their ids, and `next`, which is null at the end.
nlohmann::json list_pages(Connection& connection, const PageFilter& filter);

}  // namespace prerenderd::storage
