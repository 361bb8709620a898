#include "daemon/admin/operator_calls.h"

#include <fmt/format.h>

#include <charconv>

#include "daemon/admin/routes.h"
#include "scheduler/base/text.h"
#include "scheduler/url/url.h"
#include "storage/incidents.h"
#include "storage/invalidations.h"
#include "storage/nodes.h"
#include "storage/reports.h"
#include "storage/walks.h"

namespace prerenderd::admin {
namespace {

using http::Gate;
using http::Response;
using nlohmann::json;
using storage::Connection;

constexpr std::size_t kMaxRefreshUrls = 10'000;
// A count that takes longer is left to the janitor.
constexpr Duration kQuickCensus = 500ms;

const config::Settings* named_site(const Call& call) {
  const std::string name = call.parameter("site");
  if (name.empty()) return nullptr;
  for (const config::Settings& site : call.services.node.settings->sites) {
    if (site.name == name) return &site;
  }
  throw Refusal(404, fmt::format("there is no site named \"{}\"", one_line(name, 200)));
}

Task<Response> status(Call& call) {
  const auto site = site_in(call);
  const auto settings = call.services.node.settings;
  json report = co_await admin::report(call, [site](Connection& db) {
    json all = storage::cluster_report(db, site);
    all.update(storage::take_census(db, 0ms, kQuickCensus));
    all["walk"] = storage::walk_status(db, site);
    return all;
  });
  report["version"] = PRERENDERD_VERSION;
  for (json& origin : report["metered_origins"]) {
    origin["advice"] = fmt::format(
        "Pages read from {}, which gets {} probes a day. If it can take more, naming it in "
        "site.api_origins makes them fresher.",
        origin["origin"].get<std::string>(), origin["probes_a_day"].dump());
  }
  report["origins"] = settings->site.origins;
  for (const config::Settings& one : settings->sites) {
    const json census = storage::census_of_site(report, one.id);
    report["sites"].push_back({{"name", one.name},
                               {"origins", one.site.origins},
                               {"sources", census["sources"]},
                               {"failing_sources", census["failing_sources"]},
                               {"targets", census["targets"]}});
    if (one.id == site) report["origins"] = one.site.origins;
  }
  if (site) report.update(storage::census_of_site(report, *site));
  report.erase("by_site");
  co_return json_response(200, report);
}

Task<Response> history(Call& call) {
  co_return json_response(200, {{"history", co_await report(call, storage::census_history)}});
}

Task<Response> refresh(Call& call) {
  std::vector<UrlKey> keys;
  for (const json& url : list_member(call.body, "urls", kMaxRefreshUrls)) {
    if (!url.is_string()) throw Refusal(400, "\"urls\" must hold strings");
    keys.push_back(call.key(whole_url(call, url.get_ref<const std::string&>())));
  }
  const std::size_t count = keys.size();
  const auto slot = co_await call.enter(Gate::misses);
  if (!co_await call.services.refresher.refresh(std::move(keys)))
    throw Refusal(503, "the refresh could not be stored; try again");
  co_return json_response(202, {{"accepted", count}});
}

Task<Response> walk(Call& call) {
  const auto site = site_in(call);
  co_await query(
      call, [&](Connection& db) { site ? storage::request_walk_of(db, *site) : storage::request_walk(db); });
  call.services.node.wakeups.announce(Topic::ingest);
  co_return json_response(202, json::object());
}

Task<Response> accept(Call& call) {
  const std::string prefix = prefix_of(call, text_member(call.body, "prefix"));
  const auto pages = co_await query(call, [&](Connection& db) { return storage::accept_held(db, prefix); });
  if (pages > 0) call.services.claims.note_result(false);
  call.services.node.wakeups.announce(Topic::trigger);
  co_return json_response(200, {{"prefix", prefix}, {"accepted", pages}});
}

Task<Response> invalidate(Call& call) {
  Node& node = call.services.node;
  const std::string prefix = prefix_of(call, text_member(call.body, "prefix"));
  const json no = false;
  const bool withhold = member(call.body, "withhold", &json::is_boolean, &no).get<bool>();

  const auto id =
      co_await query(call, [&](Connection& db) { return storage::invalidate(db, prefix, withhold); });
  if (!id)
    throw Refusal(409, fmt::format("{} invalidations are in force; undo some, or refresh single URLs",
                                   storage::kMaxInvalidations));
  node.all_pages_changed();
  node.wakeups.announce(Topic::trigger);
  co_return json_response(201, {{"id", *id}, {"prefix", prefix}});
}

Task<Response> undo_invalidation(Call& call) {
  const std::int64_t id = whole_number(call.id).value_or(0);
  if (!co_await query(call, [&](Connection& db) { return storage::undo_invalidation(db, id); })) {
    throw Refusal(404, "there is no such invalidation");
  }
  call.services.node.all_pages_changed();
  co_return json_response(200, {{"id", id}});
}

Task<Response> set_paused(Call& call, bool paused) {
  Node& node = call.services.node;
  co_await query(call, [&](Connection& db) { storage::set_paused(db, paused); });
  co_await node.membership.beat();
  node.wakeups.announce(Topic::cluster);
  co_return json_response(200, {{"paused", paused}});
}

}  // namespace

Task<json> report(Call& call, Reports::Query work) {
  // Refreshes wait at the same gate.
  const int slots =
      call.services.node.settings->admission.slots.at(static_cast<std::size_t>(call.traffic_class)).misses;
  if (2 * call.services.reports.callers() >= slots)
    throw Refusal(503, "too many callers wait for reports; try again");
  const auto slot = co_await call.enter(Gate::misses);
  co_return co_await call.services.reports.answer(call.request, std::move(work));
}

std::optional<std::int64_t> whole_number(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<SiteId> site_in(const Call& call) {
  const config::Settings* site = named_site(call);
  return site != nullptr ? std::optional(site->id) : std::nullopt;
}

std::string whole_url(const Call& call, const std::string& given) {
  if (!given.starts_with('/')) return given;
  const config::Settings* named = named_site(call);
  const auto& origins = (named != nullptr ? *named : *call.services.node.settings).site.origins;
  if (origins.empty()) return given;
  if (origins.size() == 1) return origins.front() + given;
  throw Refusal(400, fmt::format("there are several origins, so give a whole URL, such as {}{}",
                                 origins.front(), one_line(given, 200)));
}

std::string prefix_of(const Call& call, const std::string& given) {
  const auto prefix = normalize_url(whole_url(call, given));
  if (!prefix || !call.services.node.settings->site.has_origin(origin_of(*prefix)))
    throw Refusal(400, fmt::format("\"{}\" must be a URL on one of site.origins", one_line(given, 200)));
  return *prefix;
}

std::span<const ApiRoute> operator_routes() {
  static constexpr std::array kRoutes{
      ApiRoute{"GET", "/v1/status", status},
      ApiRoute{"GET", "/v1/history", history},
      ApiRoute{"GET", "/v1/targets", explain},
      ApiRoute{"GET", "/v1/snapshots", snapshot},
      ApiRoute{"GET", "/v1/pages", pages},
      ApiRoute{"GET", "/v1/audit", audit},
      ApiRoute{"GET", "/v1/crawls", crawls},
      ApiRoute{"GET", "/v1/crawlers", crawlers},
      ApiRoute{"GET", "/v1/events", events},
      ApiRoute{"POST", "/v1/removals", remove_pages},
      ApiRoute{"DELETE", "/v1/removals/{id}", undo_removal},
      ApiRoute{"POST", "/v1/refresh", refresh},
      ApiRoute{"POST", "/v1/sitemaps/walk", walk},
      ApiRoute{"POST", "/v1/accept", accept},
      ApiRoute{"POST", "/v1/invalidations", invalidate},
      ApiRoute{"DELETE", "/v1/invalidations/{id}", undo_invalidation},
      ApiRoute{"POST", "/v1/pause", [](Call& call) { return set_paused(call, true); }},
      ApiRoute{"POST", "/v1/resume", [](Call& call) { return set_paused(call, false); }},
  };
  return kRoutes;
}

}  // namespace prerenderd::admin
