#include <fmt/format.h>

#include <charconv>

#include "daemon/admin/routes.h"
#include "scheduler/base/gzip.h"
#include "scheduler/target/freshness.h"
#include "scheduler/url/url.h"
#include "storage/nodes.h"
#include "storage/incidents.h"
#include "storage/invalidations.h"
#include "storage/reports.h"
#include "storage/walks.h"

namespace prerenderd::admin {
namespace {

using http::Gate;
using http::Response;
using nlohmann::json;
using storage::Connection;

constexpr std::size_t kMaxRefreshUrls = 10'000;

template <class Work>
auto query(Call& call, Work work) -> Task<std::invoke_result_t<Work&, Connection&>> {
  const auto slot = co_await call.enter(Gate::lookups);
  co_return co_await call.services.node.database.run(std::move(work));
}

Task<Response> status(Call& call) {
  json report = co_await query(call, [](Connection& db) {
    json all = storage::cluster_report(db);
    all.update(storage::take_census(db, 0ms));
    all["walk"] = storage::walk_status(db);
    return all;
  });
  report["version"] = PRERENDERD_VERSION;
  for (json& origin : report["metered_origins"]) {
    origin["advice"] = fmt::format("Pages read from {}, which gets {} probes a day. If it can take more, naming it in "
                                   "site.api_origins makes them fresher.",
                                   origin["origin"].get<std::string>(), origin["probes_a_day"].dump());
  }
  report["origins"] = call.services.node.settings->site.origins;
  co_return json_response(200, report);
}

Task<Response> history(Call& call) {
  co_return json_response(200, {{"history", co_await query(call, storage::census_history)}});
}

// A URL that cannot be a target is as unknown as any other.
UrlKey asked_key(const Call& call) {
  const std::string url = call.parameter("url");
  try {
    return call.key(url);
  } catch (const Refusal& refusal) {
    throw Refusal(normalize_url(url) ? 404 : 400,
                  url.empty() ? "the parameter url is required" : refusal.what());
  }
}

// What a request for the page gets now, and why.
std::string_view summary_of(const json& target) {
  const PageFacts page{.not_html = target["not_html"].get<bool>(),
                       .has_snapshot = !target["snapshots"].empty(),
                       .outdated = target["outdated"].get<bool>(),
                       .withheld = target["withheld"].get<bool>(),
                       .fresh_until = target["expired"].get<bool>() ? Instant::min() : Instant::max()};
  switch (decide(page, Clock::now(), false)) {
    case Freshness::hit:
      return "The snapshot is current, so crawlers get it as a hit.";
    case Freshness::stale:
      return "The snapshot is past its interval with no known change, so crawlers get it as stale.";
    case Freshness::old_snapshot:
      if (!target["held"].is_null()) return "Its new render is held, so crawlers get the old snapshot as stale.";
      return "The snapshot is outdated, so crawlers get a new render, or else the snapshot as stale.";
    default:
      if (page.not_html) return "It is not HTML, so crawlers get the origin's answer.";
      return page.has_snapshot
                 ? "The snapshot is withheld as wrong, so crawlers get a new render, or else the origin's "
                   "answer."
                 : "There is no snapshot, so crawlers get a new render, or else the origin's answer.";
  }
}

Task<Response> target(Call& call) {
  const UrlKey key = asked_key(call);
  json report = co_await query(call, [&](Connection& db) { return storage::target_report(db, key); });
  if (report.is_null())
    throw Refusal(404, key.url + " is not a target: no sitemap lists it, and nobody has asked for it");
  report["summary"] = summary_of(report);
  co_return json_response(200, report);
}

Task<Response> snapshot(Call& call) {
  const UrlKey key = asked_key(call);
  const std::string name = call.parameter("device");
  const auto device = name.empty() ? call.services.node.settings->render.devices.front() : device_named(name);
  if (!device) throw Refusal(400, "device must be desktop, mobile or tablet");
  co_return co_await query(call, [&](Connection& db) {
    const auto body = storage::snapshot_body(db, key, *device);
    if (!body) return json_response(404, {{"error", key.url + " has no snapshot for that device"}});
    return json_response(200, {{"url", key.url},
                               {"device", name_of(*device)},
                               {"html", gunzip(*body, kMaxSnapshotBytes).value_or("")}});
  });
}

Task<Response> refresh(Call& call) {
  std::vector<UrlKey> keys;
  for (const json& url : list_member(call.body, "urls", kMaxRefreshUrls)) {
    if (!url.is_string()) throw Refusal(400, "\"urls\" must hold strings");
    keys.push_back(call.key(url.get_ref<const std::string&>()));
  }
  const std::size_t count = keys.size();
  const auto slot = co_await call.enter(Gate::misses);
  if (!co_await call.services.refresher.refresh(std::move(keys)))
    throw Refusal(503, "the refresh could not be stored; try again");
  co_return json_response(202, {{"accepted", count}});
}

Task<Response> walk(Call& call) {
  co_await query(call, storage::request_walk);
  call.services.node.wakeups.announce(Topic::ingest);
  co_return json_response(202, json::object());
}

std::string prefix_in(const Call& call) {
  const Site& site = call.services.node.settings->site;
  const std::string given = text_member(call.body, "prefix");
  const auto prefix =
      normalize_url(given.starts_with('/') && site.origins.size() == 1 ? site.origins[0] + given : given);
  if (!prefix || !site.has_origin(origin_of(*prefix)))
    throw Refusal(400, "\"prefix\" must be a URL on one of site.origins");
  return *prefix;
}

Task<Response> accept(Call& call) {
  const std::string prefix = prefix_in(call);
  const auto pages = co_await query(call, [&](Connection& db) { return storage::accept_held(db, prefix); });
  if (pages > 0) call.services.claims.note_result(false);
  call.services.node.wakeups.announce(Topic::trigger);
  co_return json_response(200, {{"prefix", prefix}, {"accepted", pages}});
}

Task<Response> invalidate(Call& call) {
  Node& node = call.services.node;
  const std::string prefix = prefix_in(call);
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
  std::int64_t id = 0;
  const bool numeric = std::from_chars(call.id.begin(), call.id.end(), id).ptr == call.id.end();
  if (!numeric || !co_await query(call, [&](Connection& db) { return storage::undo_invalidation(db, id); })) {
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

std::span<const ApiRoute> operator_routes() {
  static constexpr std::array kRoutes{
      ApiRoute{"GET", "/v1/status", status},
      ApiRoute{"GET", "/v1/history", history},
      ApiRoute{"GET", "/v1/targets", target},
      ApiRoute{"GET", "/v1/snapshots", snapshot},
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
