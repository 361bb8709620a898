// The calls that show a site's owner its pages, their flaws, who fetched them and what changed, and remove
// pages.
#include <fmt/ranges.h>

#include "daemon/admin/operator_calls.h"
#include "daemon/audit.h"
#include "scheduler/url/url.h"
#include "storage/audits.h"
#include "storage/crawls.h"
#include "storage/feed.h"
#include "storage/page_list.h"
#include "storage/removals.h"

namespace prerenderd::admin {
namespace {

using http::Response;
using nlohmann::json;
using storage::Connection;

std::optional<std::int64_t> number_parameter(const Call& call, std::string_view name) {
  const std::string text = call.parameter(name);
  const auto number = whole_number(text);
  if (!text.empty() && !number) throw Refusal(400, fmt::format("{} must be a whole number", name));
  return number;
}

int limit_in(const Call& call) {
  constexpr int kDefault = 100;
  constexpr int kMost = 1000;
  const std::int64_t limit = number_parameter(call, "limit").value_or(kDefault);
  if (limit < 1) throw Refusal(400, "limit must be 1 or more");
  return static_cast<int>(std::min<std::int64_t>(limit, kMost));
}

// A URL that was pasted in with no escaping ends at the next parameter of ours.
std::string url_parameter(const Call& call, std::string_view name) {
  static const Pattern kNext("&(site|state|finding|because|unfetched_by|crawler|after|limit)=");
  const std::string value = call.parameter(name);
  const auto next = call.request.target.ends_with(value) ? kNext.find(value) : std::nullopt;
  return next ? value.substr(0, next->data() - value.data()) : value;
}

std::string one_of(const Call& call, std::string_view name, const std::vector<std::string_view>& values) {
  std::string value = call.parameter(name);
  if (!value.empty() && std::ranges::find(values, value) == values.end())
    throw Refusal(400, fmt::format("{} must be one of: {}", name, fmt::join(values, ", ")));
  return value;
}

std::vector<std::string_view> crawler_names() {
  return {metrics::kCrawlerNames.begin(), metrics::kCrawlerNames.end()};
}

}  // namespace

Task<> catch_up_audit(Call& call, Duration patience) {
  const auto slot = co_await call.enter(http::Gate::lookups);
  const Instant deadline = Clock::now() + patience;
  while (co_await audit_some(call.services.node) && Clock::now() < deadline && !call.request.client_left())
    continue;
}

Task<Response> pages(Call& call) {
  std::vector<std::string_view> findings;
  for (const FindingKind& kind : finding_kinds()) findings.push_back(kind.name);
  std::vector<std::string_view> crawlers = crawler_names();
  crawlers.emplace_back("any");
  storage::PageFilter filter{.site = site_in(call),
                             .state = one_of(call, "state", storage::page_states()),
                             .prefix = url_parameter(call, "prefix"),
                             .because = call.parameter("because"),
                             .unfetched_by = one_of(call, "unfetched_by", crawlers),
                             .after = number_parameter(call, "after"),
                             .limit = limit_in(call)};
  if (!filter.prefix.empty()) filter.prefix = prefix_of(call, filter.prefix);
  if (const FindingKind* kind = finding_named(one_of(call, "finding", findings))) filter.finding = kind->flaw;
  co_await catch_up_audit(call, filter.finding ? 50ms : 0ms);
  co_return json_response(
      200, co_await report(call, [filter](Connection& db) { return storage::list_pages(db, filter); }));
}

Task<Response> audit(Call& call) {
  const auto site = site_in(call);
  co_await catch_up_audit(call, 2s);
  co_return json_response(
      200, co_await report(call, [site](Connection& db) { return storage::audit_report(db, site); }));
}

Task<Response> crawls(Call& call) {
  storage::CrawlFilter filter{.site = site_in(call),
                              .crawler = one_of(call, "crawler", crawler_names()),
                              .after = number_parameter(call, "after"),
                              .limit = limit_in(call)};
  if (const std::string given = url_parameter(call, "url"); !given.empty()) {
    // Excluded pages are crawled too, and have no key.
    const std::string url = prefix_of(call, given);
    const auto key = call.services.node.settings->site.key(url);
    filter.target =
        std::holds_alternative<UrlKey>(key) ? std::get<UrlKey>(key).id : TargetId{stable_hash(url)};
  }
  co_return json_response(
      200, co_await report(call, [filter](Connection& db) { return storage::list_crawls(db, filter); }));
}

Task<Response> crawlers(Call& call) {
  const auto site = site_in(call);
  const std::string crawler = one_of(call, "crawler", crawler_names());
  co_return json_response(200, co_await report(call, [site, crawler](Connection& db) {
                            return storage::crawler_report(db, site, crawler);
                          }));
}

Task<Response> events(Call& call) {
  const auto site = site_in(call);
  const std::int64_t after = number_parameter(call, "after").value_or(0);
  const int limit = limit_in(call);
  co_return json_response(200, co_await query(call, [&](Connection& db) {
                            return storage::list_events(db, site, after, limit);
                          }));
}

Task<Response> remove_pages(Call& call) {
  const bool exact = call.body.contains("url");
  if (exact == call.body.contains("prefix")) throw Refusal(400, R"(give either "url" or "prefix")");
  std::string prefix = prefix_of(call, text_member(call.body, exact ? "url" : "prefix"));
  if (exact) prefix = call.key(prefix).url;
  const auto removed =
      co_await query(call, [&](Connection& db) { return storage::remove_pages(db, prefix, exact); });
  if (!removed)
    throw Refusal(409, fmt::format("{} prefixes are removed; undo some, or remove single URLs",
                                   storage::kMaxRemovedPrefixes));
  call.services.node.all_pages_changed();
  co_return json_response(201, {{"id", removed->id}, {"prefix", prefix}, {"pages", removed->pages}});
}

Task<Response> undo_removal(Call& call) {
  const std::int64_t id = whole_number(call.id).value_or(0);
  if (!co_await query(call, [&](Connection& db) { return storage::undo_removal(db, id); }))
    throw Refusal(404, "there is no such removal");
  call.services.node.all_pages_changed();
  call.services.node.wakeups.announce(Topic::render);
  co_return json_response(200, {{"id", id}});
}

}  // namespace prerenderd::admin
