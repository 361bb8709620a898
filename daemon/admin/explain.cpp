// The calls about one URL: what a crawler gets for it and why, and its stored HTML.
#include <fmt/format.h>

#include "daemon/admin/operator_calls.h"
#include "scheduler/base/gzip.h"
#include "scheduler/base/text.h"
#include "scheduler/serve/requested_url.h"
#include "scheduler/target/freshness.h"
#include "scheduler/url/url.h"
#include "storage/audits.h"
#include "storage/bodies.h"
#include "storage/feed.h"
#include "storage/removals.h"
#include "storage/reports.h"

namespace prerenderd::admin {
namespace {

using http::Response;
using nlohmann::json;
using storage::Connection;

// A URL that cannot be a target is as unknown as any other.
UrlKey asked_key(const Call& call) {
  const std::string url = whole_url(call, call.parameter("url"));
  try {
    return call.key(url);
  } catch (const Refusal& refusal) {
    throw Refusal(normalize_url(url) ? 404 : 400,
                  url.empty() ? "the parameter url is required" : refusal.what());
  }
}

std::string summary_of_removal(std::int64_t removal) {
  return fmt::format("It is removed, so crawlers get 410. To take that back: prerenderd remove --undo {}",
                     removal);
}

std::string_view summary_of(KeyRefusal refusal) {
  if (refusal == KeyRefusal::excluded)
    return "A route excludes it, so crawlers get the origin's own answer, with no render.";
  if (refusal == KeyRefusal::too_long) return "The URL is longer than 8192 bytes, so crawlers get 504.";
  return "It is on none of the configured origins, so crawlers get 504. Scheme, host and port must all "
         "match.";
}

std::string_view summary_of_unknown(const Node& node, std::string_view url) {
  if (looks_like_a_file(url))
    return "It looks like a file, so crawlers get the origin's own answer. If that is HTML, it is rendered.";
  if (node.membership.paused())
    return "It is not a target, and rendering is paused, so crawlers get the origin's own answer.";
  return node.settings->serve.on_miss == config::OnMiss::origin
             ? "It is not a target yet. The first crawler gets the origin's own answer, and the page is then "
               "rendered."
             : "It is not a target yet. The first crawler gets a new render, or else the origin's own "
               "answer.";
}

// Why a request would not wait for a render; empty if it would.
std::string why_no_render(const json& target, const config::Settings& settings) {
  if (target["paused"] == true) return "rendering is paused";
  const json& failure = target["last_failure"];
  if (!failure.is_null() && target["rendering"] == false)
    return fmt::format("its last render failed ({})",
                       one_line(failure["reason"].is_string() ? failure["reason"].get<std::string>() : ""));
  return settings.serve.on_miss == config::OnMiss::origin || settings.serve.wait == 0s
             ? "requests wait for no render"
             : "";
}

// What a request for the page gets now, and why.
std::string summary_of(const json& target, const config::Settings& settings) {
  const PageFacts page{.not_html = target["not_html"].get<bool>(),
                       .has_snapshot = !target["snapshots"].empty(),
                       .outdated = target["outdated"].get<bool>(),
                       .withheld = target["withheld"].get<bool>(),
                       .fresh_until = target["expired"].get<bool>() ? Instant::min() : Instant::max()};
  if (page.not_html) return "It is not HTML, so crawlers get the origin's answer.";
  std::string stored = "it";
  if (page.has_snapshot && target["snapshots"][0]["status"] != 200) {
    const json& first = target["snapshots"][0];
    stored = "status " + first["status"].dump();
    if (first["location"].is_string())
      stored += fmt::format(" (Location: {})", first["location"].get<std::string>());
  }
  const std::string obstacle = why_no_render(target, settings);
  const auto otherwise = [&](std::string_view state, std::string_view fallback) {
    return obstacle.empty() ? fmt::format("{}, so crawlers get a new render, or else {}.", state, fallback)
                            : fmt::format("{} and {}, so crawlers get {}.", state, obstacle, fallback);
  };
  switch (decide(page, Clock::now(), false)) {
    case Freshness::hit:
      return "The snapshot is current, so crawlers get " +
             (stored == "it" ? "it as a hit." : stored + " from it.");
    case Freshness::stale:
      return fmt::format(
          "The snapshot is past its interval with no known change, so crawlers get {} as stale.", stored);
    case Freshness::old_snapshot: {
      const std::string old =
          stored == "it" ? "the old snapshot as stale" : stored + " from the old snapshot";
      return target["held"].is_null() ? otherwise("The snapshot is outdated", old)
                                      : fmt::format("Its new render is held, so crawlers get {}.", old);
    }
    default:
      return otherwise(page.has_snapshot ? "The snapshot is withheld as wrong" : "There is no snapshot",
                       "the origin's answer, or 503 if the origin fails");
  }
}

}  // namespace

Task<Response> explain(Call& call) {
  const Node& node = call.services.node;
  const auto settings = node.settings;
  const std::string url = whole_url(call, call.parameter("url"));
  const auto found = settings->site.key(url);
  if (const auto* refusal = std::get_if<KeyRefusal>(&found);
      refusal != nullptr && *refusal != KeyRefusal::malformed) {
    co_return json_response(404,
                            {{"error", fmt::format("\"{}\": {}", one_line(url, 200), describe(*refusal))},
                             {"summary", summary_of(*refusal)},
                             {"because", *refusal == KeyRefusal::excluded ? "excluded" : "refused"}});
  }
  const UrlKey key = asked_key(call);
  co_await catch_up_audit(call, 0ms);
  std::optional<std::int64_t> removal;
  json report = co_await query(call, [&](Connection& db) {
    removal = storage::removal_of(db, key.url);
    json target = storage::target_report(db, key);
    if (target.is_null()) return target;
    target.update(storage::page_audit(db, key.id));
    target["timeline"] = storage::timeline_of(db, key.id);
    return target;
  });
  if (report.is_null()) {
    co_return json_response(
        404,
        {{"error", key.url + " is not a target: no sitemap lists it, and nobody has asked for it"},
         {"summary", removal ? summary_of_removal(*removal) : std::string(summary_of_unknown(node, key.url))},
         {"because", removal ? "removed" : "unknown"}});
  }
  report["summary"] = removal ? summary_of_removal(*removal) : summary_of(report, *settings);
  report["removal"] = removal ? json(*removal) : json();
  if (removal) report["unverified_because"] = json::array({"It is removed."});
  co_return json_response(200, report);
}

Task<Response> snapshot(Call& call) {
  const UrlKey key = asked_key(call);
  const std::string name = call.parameter("device");
  const auto device = name.empty() ? call.services.node.settings->render.devices.front() : device_named(name);
  if (!device) throw Refusal(400, "device must be desktop, mobile or tablet");
  Node& node = call.services.node;
  const auto slot = co_await call.enter(http::Gate::lookups);
  auto body =
      co_await node.database.run([&](Connection& db) { return storage::snapshot_body(db, key, *device); });
  const Bodies::Outcome outcome = body ? co_await node.bodies.read(*body) : Bodies::Outcome::lost;
  if (outcome == Bodies::Outcome::lost) throw Refusal(404, key.url + " has no snapshot for that device");
  if (outcome == Bodies::Outcome::failed) throw Refusal(503, "the object store did not answer; try again");
  co_return co_await node.cpu.run([&] {
    return json_response(200, {{"url", key.url},
                               {"device", name_of(*device)},
                               {"html", gunzip(body->gzip, kMaxSnapshotBytes).value_or("")}});
  });
}

}  // namespace prerenderd::admin
