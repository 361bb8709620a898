#include "daemon/render/chromium/interceptor.h"

#include <fmt/format.h>

#include <algorithm>

#include "daemon/render/chromium/messages.h"
#include "scheduler/base/headers.h"
#include "scheduler/render/directives.h"
#include "scheduler/url/url.h"

namespace prerenderd::chromium {
namespace {

using Kind = RenderFailure::Kind;

constexpr std::size_t kMaxAwaited = 1024;

// A failed image makes many pages swap in a "missing" picture, which would then be stored.
const std::string& blank_image() {
  static const std::string reply =
      canned_reply(200, {{"content-type", "image/svg+xml"}, {"access-control-allow-origin", "*"}},
                   to_base64(R"(<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>)"));
  return reply;
}

}  // namespace

Interceptor::Interceptor(Tab& tab, Visit& visit, AssetCache& assets, metrics::Catalogue& metrics)
    : tab_(tab), devtools_(tab.browser()->devtools()), visit_(visit), assets_(assets), metrics_(metrics) {}

void Interceptor::on_paused(const std::string& session, const Json& event) {
  Hop hop{.session = session, .id = event.at("requestId")};
  if (visit_.over()) return refuse(hop, "Aborted");
  if (event.contains("responseStatusCode") || event.contains("responseErrorReason")) {
    auto awaited = awaiting_response_.extract(hop.id);
    return awaited ? on_response(std::move(awaited.mapped()), event) : proceed(hop);
  }
  const Json& request = event.at("request");
  auto url = normalize_url(request.at("url").get<std::string>());
  if (!url) {
    // The browser remembers a password in a URL, and nothing makes it forget.
    tab_.spoil();
    return proceed(hop);
  }
  hop.network_id = event.value("networkId", hop.id);
  hop.in_frame = visit_.subframes.contains(event.value("frameId", ""));
  hop.resource = resource_of(event.value("resourceType", ""));
  hop.own = visit_.is_own(*url);
  hop.main_document = hop.resource == Resource::document && event.value("frameId", "") == visit_.main_frame;
  hop.asked = Clock::now();
  hop.seen = {.document = hop.main_document,
              .script = hop.resource == Resource::script,
              .method = request.at("method"),
              .url = std::move(*url),
              .request_headers = headers_of(request.at("headers")),
              .request_body = request_body_of(request),
              .other_origin = !hop.own};
  on_request(std::move(hop), request);
}

void Interceptor::on_request(Hop hop, const Json& request) {
  if (hop.main_document && !admit_document(hop, request)) return refuse(hop, "Aborted");
  if (!hop.main_document && answer_blocked(hop)) return;
  if (visit_.request.without && !hop.in_frame && preflights_.size() < kMaxAwaited &&
      !header_value(hop.seen.request_headers, "access-control-request-method").empty()) {
    preflights_.push_back(std::move(hop));
    return release_preflights();
  }
  if (hop.resource == Resource::data && withhold(hop.network_id, hop.seen)) return refuse(hop, "Failed");
  forward(std::move(hop));
}

void Interceptor::on_announced(const Json& event) {
  const Json& request = event.at("request");
  const auto type = event.value("type", "");
  auto url = normalize_url(request.at("url").get<std::string>());
  if (!url || type == "Preflight" || visit_.subframes.contains(event.value("frameId", ""))) return;
  const std::string id = event.at("requestId");
  const bool own = visit_.is_own(*url);
  const bool data = resource_of(type) == Resource::data &&
                    block_for(Resource::data, *url, own, visit_.settings.render.block) == Block::no;
  SeenRequest seen{.method = request.at("method"),
                   .url = std::move(*url),
                   .request_headers = headers_of(request.at("headers")),
                   .request_body = request_body_of(request),
                   .other_origin = !own};
  if (visit_.request.without) {
    if (withheld_.size() >= kMaxAwaited) withheld_.clear();
    withheld_[seen.method + seen.url] = data && withhold(id, seen);
    release_preflights();
  }
  if (data && visit_.request.record_requests && seen.method != "OPTIONS")
    visit_.inputs.recording.announce(id, std::move(seen));
}

bool Interceptor::withhold(const std::string& network_id, const SeenRequest& request) {
  if (!visit_.request.without || request.method == "OPTIONS" || !visit_.request.without(request))
    return false;
  visit_.traffic.withhold(network_id);
  visit_.inputs.recording.ignore(network_id);
  return true;
}

void Interceptor::release_preflights() {
  for (Hop& hop : std::exchange(preflights_, {})) {
    const std::string method(header_value(hop.seen.request_headers, "access-control-request-method"));
    const auto withheld = withheld_.find(method + hop.seen.url);
    if (withheld == withheld_.end()) {
      preflights_.push_back(std::move(hop));
    } else if (withheld->second) {
      refuse(hop, "Failed");
    } else {
      forward(std::move(hop));
    }
  }
}

void Interceptor::forward(Hop hop) {
  const SeenRequest& seen = hop.seen;
  const auto origin = origin_of(seen.url);
  const auto asker = header_value(seen.request_headers, "origin");
  Headers added;
  if (visit_.settings.site.has_origin(origin)) added = visit_.settings.origin_headers(seen.url);

  hop.asset = hop.resource == Resource::script || hop.resource == Resource::style;
  if (hop.asset && assets_.enabled() && seen.method == "GET" &&
      header_value(seen.request_headers, "authorization").empty()) {
    hop.asset_key = fmt::format("{} {} {}", name_of(visit_.device), asker, seen.url);
    const auto found = assets_.find(hop.asset_key, hop.asked);
    if (found.fresh_for > Duration()) return answer(hop, *found.asset, found.fresh_for);
    if (found.asset && !found.asset->reuse.conditions.empty()) {
      hop.cached = found.asset;
      added.insert(added.end(), hop.cached->reuse.conditions.begin(), hop.cached->reuse.conditions.end());
    }
  }
  // The browser's HTTP cache cannot be turned off, and emptying it also drops the compiled scripts. This
  // header passes it by. Unlike Cache-Control, it means nothing to most CDNs.
  if (tab_.asked_before(seen.url)) added.emplace_back("pragma", "no-cache");

  // A frame shows nothing in the snapshot, but one of the site's own may hand its data to the page.
  const bool data = hop.resource == Resource::data && seen.method != "OPTIONS" && (hop.own || !hop.in_frame);
  hop.source = visit_.request.record_requests &&
               (data || (seen.script && hop.own && is_unversioned(seen.url))) &&
               visit_.inputs.recording.send(hop.network_id, seen);
  const bool room = awaiting_response_.size() < kMaxAwaited;
  // The browser would keep it on the origin's terms.
  if (hop.asset && !room) tab_.spoil();
  const bool wanted = hop.main_document || hop.source || (hop.asset && room);

  Json params{{"requestId", hop.id}, {"interceptResponse", wanted}};
  if (!added.empty()) {
    // They hold for this hop alone: after a redirect the browser asks again, without them.
    Headers headers = seen.request_headers;
    std::erase_if(headers, [&](const auto& header) { return !header_value(added, header.first).empty(); });
    headers.insert(headers.end(), added.begin(), added.end());
    params["headers"] = header_list(headers);
  }
  devtools_.send(hop.session, "Fetch.continueRequest", params);
  if (wanted) awaiting_response_.insert_or_assign(params["requestId"], std::move(hop));
}

bool Interceptor::admit_document(const Hop& hop, const Json& request) {
  if (visit_.loads > 0 && !std::exchange(redirected_, false)) {
    if (hop.seen.method != "GET") visit_.fail(Kind::rejected, "the page submits a form as it loads");
    auto departure = visit_.departure_for(request.value("url", "") + request.value("urlFragment", ""));
    if (!departure || !visit_.redirect(std::move(*departure), false)) return false;
  }
  visit_.begin_load();
  return true;
}

bool Interceptor::answer_blocked(const Hop& hop) {
  const Block block = block_for(hop.resource, hop.seen.url, hop.own, visit_.settings.render.block);
  if (block == Block::no) return false;
  metrics_.browser_blocked(block == Block::type ? "type" : "tracker").Increment();
  if (hop.resource == Resource::image) {
    answer(hop, blank_image());
  } else {
    refuse(hop, "BlockedByClient");
  }
  return true;
}

void Interceptor::on_response(Hop hop, const Json& event) {
  hop.seen.status = event.value("responseStatusCode", 0);
  hop.seen.response_headers = headers_of(event.value("responseHeaders", Json::array()));
  if (hop.seen.status == 0) return proceed(hop);
  if (hop.main_document) return on_document(std::move(hop));
  if (hop.source) visit_.inputs.recording.answer(hop.network_id, hop.seen.status, hop.seen.response_headers);
  if (hop.asset) return on_asset(std::move(hop));
  record(std::move(hop));
}

void Interceptor::on_document(Hop hop) {
  const SeenRequest& seen = hop.seen;
  visit_.inputs.document = seen;
  const Capture head{.status = seen.status, .headers = safe_headers(seen.response_headers)};
  switch (kind_of_document(seen.status, seen.response_headers)) {
    case DocumentKind::page:
      visit_.document = head;
      visit_.changed.notify();
      return visit_.request.record_requests ? record(std::move(hop)) : proceed(hop);
    case DocumentKind::redirect:
      if (auto redirect = redirect_capture(seen.status, head.headers, seen.url,
                                           header_value(seen.response_headers, "location"))) {
        redirected_ =
            visit_.redirect(std::move(*redirect), !header_value(seen.response_headers, "set-cookie").empty());
        if (redirected_) return proceed(hop);
      }
      visit_.fail(Kind::rejected, "the page redirects to an address that is not a web page");
      break;
    case DocumentKind::status_only:
      visit_.finish(head);
      break;
    case DocumentKind::not_html:
      visit_.fail(Kind::not_html,
                  fmt::format("the origin answered {} {}", seen.status, media_type(seen.response_headers)));
      break;
  }
  refuse(hop, "Aborted");
}

void Interceptor::on_asset(Hop hop) {
  const SeenRequest& seen = hop.seen;
  Recording& recording = visit_.inputs.recording;
  const bool confirmed = seen.status == 304 && hop.cached;
  if (hop.source && !is_unversioned(seen.url, confirmed ? hop.cached->headers : seen.response_headers)) {
    hop.source = false;
    recording.ignore(hop.network_id);
  }
  if (confirmed) {
    assets_.put(hop.asset_key, hop.cached, hop.asked);
    answer(hop, *hop.cached, hop.cached->reuse.fresh_for);
    if (!hop.source) return;
    recording.answer(hop.network_id, 200, hop.cached->headers);
    return recording.complete(hop.network_id, from_base64(hop.cached->body));
  }
  assets_.erase(hop.asset_key);
  const bool shareable = seen.status == 200 && !hop.asset_key.empty();
  const auto reuse = shareable ? reuse_of(seen.url, hop.own, seen.response_headers) : std::nullopt;
  if (!reuse) return hop.source ? record(std::move(hop)) : proceed(hop);
  devtools_.send(hop.session, "Fetch.getResponseBody", {{"requestId", hop.id}},
                 [this, hop, reuse](const Reply& reply) { keep_asset(hop, *reuse, reply); });
}

void Interceptor::keep_asset(const Hop& hop, const Reuse& reuse, const Reply& reply) {
  if (!reply.error.empty() || !reply.result.value("base64Encoded", false)) return proceed(hop);
  if (hop.source) visit_.inputs.recording.complete(hop.network_id, response_body_of(reply.result));
  auto asset = std::make_shared<Asset>(hop.seen.response_headers, reply.result.at("body"), reuse);
  if (asset->body.size() / 4 * 3 > kMaxAssetBytes) return proceed(hop);
  answer(hop, *asset, reuse.fresh_for);
  assets_.put(hop.asset_key, std::move(asset), hop.asked);
}

void Interceptor::record(Hop hop) {
  const SeenRequest& seen = hop.seen;
  if (seen.status == 204 || seen.method == "HEAD" ||
      kind_of_document(seen.status, seen.response_headers) == DocumentKind::redirect) {
    visit_.inputs.recording.complete(hop.network_id, "");
    return proceed(hop);
  }
  const auto endpoint = for_reason(seen.url);
  if (!is_recordable(seen.response_headers) || visit_.streams.contains(endpoint)) {
    if (hop.main_document) visit_.inputs.recording.miss(endpoint + ", which is a stream or too large");
    return proceed(hop);
  }
  if (hop.resource == Resource::data) holding_.emplace(hop.id, Held{endpoint, Clock::now()});
  devtools_.send(hop.session, "Fetch.getResponseBody", {{"requestId", hop.id}},
                 [this, hop](const Reply& reply) {
                   holding_.erase(hop.id);
                   proceed(hop);
                   if (!reply.error.empty()) {
                     if (hop.main_document)
                       visit_.inputs.recording.miss(for_reason(hop.seen.url) + ", which was cut short");
                   } else if (hop.main_document) {
                     if (visit_.inputs.document)
                       visit_.inputs.document->response_body = response_body_of(reply.result);
                   } else {
                     visit_.inputs.recording.complete(hop.network_id, response_body_of(reply.result));
                   }
                 });
}

bool Interceptor::give_up_on_streams(Clock::time_point time) {
  bool found = false;
  for (const auto& [id, held] : holding_) {
    if (held.since < time) found = visit_.streams.insert(held.endpoint).second || found;
  }
  return found;
}

void Interceptor::proceed(const Hop& hop) {
  if (hop.asset && hop.seen.status != 0) {
    // What the asset cache does not keep, the browser must not keep either.
    const Json headers = header_list(with_lifetime(hop.seen.response_headers, Duration()));
    return devtools_.send(
        hop.session, "Fetch.fulfillRequest",
        {{"requestId", hop.id}, {"responseCode", hop.seen.status}, {"responseHeaders", headers}});
  }
  devtools_.send(hop.session, "Fetch.continueRequest", {{"requestId", hop.id}});
}

void Interceptor::refuse(const Hop& hop, std::string_view reason) {
  devtools_.send(hop.session, "Fetch.failRequest", {{"requestId", hop.id}, {"errorReason", reason}});
}

void Interceptor::answer(const Hop& hop, const Asset& asset, Duration fresh_for) {
  answer(hop, canned_reply(200, with_lifetime(asset.headers, fresh_for), asset.body));
}

void Interceptor::answer(const Hop& hop, std::string_view canned) {
  devtools_.send_text(hop.session, "Fetch.fulfillRequest",
                      fmt::format(R"({{"requestId":{},{}}})", to_text(hop.id), canned));
}

}  // namespace prerenderd::chromium
