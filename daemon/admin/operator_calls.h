#pragma once

#include "daemon/admin/call.h"

// What the files of the operator's calls share.
namespace prerenderd::admin {

template <class Work>
auto query(Call& call, Work work) -> Task<std::invoke_result_t<Work&, storage::Connection&>> {
  const auto slot = co_await call.enter(http::Gate::lookups);
  co_return co_await call.services.node.database.run(std::move(work));
}

// The same for a query that only reads, and may take long. See Reports.
Task<nlohmann::json> report(Call& call, Reports::Query work);

std::optional<std::int64_t> whole_number(std::string_view text);

// These three throw Refusal.
// The site that the parameter `site` names; nothing for all of them.
std::optional<SiteId> site_in(const Call& call);
// With one origin, a path stands for its URL there.
std::string whole_url(const Call& call, const std::string& given);
// A whole URL on one of the origins, normalised.
std::string prefix_of(const Call& call, const std::string& given);

// Audits what the janitor has not come to yet: a few pages, and more until `patience` has passed.
Task<> catch_up_audit(Call& call, Duration patience);

// explain.cpp
Task<http::Response> explain(Call& call);
Task<http::Response> snapshot(Call& call);

// owner_calls.cpp
Task<http::Response> pages(Call& call);
Task<http::Response> audit(Call& call);
Task<http::Response> crawls(Call& call);
Task<http::Response> crawlers(Call& call);
Task<http::Response> events(Call& call);
Task<http::Response> remove_pages(Call& call);
Task<http::Response> undo_removal(Call& call);

}  // namespace prerenderd::admin
