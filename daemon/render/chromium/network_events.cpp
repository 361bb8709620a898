#include "daemon/render/chromium/network_events.h"

#include "daemon/render/chromium/messages.h"
#include "scheduler/render/recording.h"
#include "scheduler/url/url.h"

namespace prerenderd::chromium {
namespace {

constexpr std::size_t kMaxChannels = 256;

void open_channel(Visit& visit, const std::string& id, const std::string& kind, const std::string& url) {
  if (block_for(Resource::data, url, visit.is_own(url), visit.settings.render.block) != Block::no) return;
  if (visit.channels.size() < kMaxChannels) visit.channels.emplace(id, kind + for_reason(url));
}

// Nothing for a request that cannot change what the page shows.
std::optional<Traffic::Kind> kind_of(Resource resource, Block block, bool in_frame) {
  if (resource == Resource::beacon || resource == Resource::media) return std::nullopt;
  // A blocked request ends at once, and the page may go on only then.
  if (block != Block::no) return in_frame ? std::nullopt : std::optional(Traffic::Kind::decoration);
  switch (resource) {
    case Resource::document:
      return in_frame ? std::optional(Traffic::Kind::framed) : std::nullopt;
    case Resource::data:
      return in_frame ? Traffic::Kind::framed : Traffic::Kind::data;
    case Resource::script:
      return in_frame ? Traffic::Kind::framed : Traffic::Kind::script;
    case Resource::style:
    case Resource::image:
    case Resource::font:
      return in_frame ? std::nullopt : std::optional(Traffic::Kind::decoration);
    default:
      return std::nullopt;
  }
}

void on_request(Visit& visit, const std::string& id, const Json& event) {
  const Json& request = event.at("request");
  auto url = normalize_url(request.at("url").get<std::string>());
  if (!url) return;
  const bool own = visit.is_own(*url);
  const auto type = event.value("type", "");
  const auto frame = event.value("frameId", "");
  const bool in_frame = visit.subframes.contains(frame);
  if (type == "Document" && frame == visit.main_frame) visit.document_request = id;
  if (type == "EventSource") {
    visit.inputs.recording.ignore(id);
    if (!in_frame) open_channel(visit, id, "an event stream from ", *url);
  }
  const Resource resource = resource_of(type);
  const auto kind = kind_of(resource, block_for(resource, *url, own, visit.settings.render.block), in_frame);
  if (!kind) return visit.traffic.end(id, Clock::now());
  const auto identity = std::hash<std::string>()(*url + request.value("postData", ""));
  visit.traffic.begin(id, {.kind = *kind, .url = std::move(*url), .own = own, .began = Clock::now()},
                      identity);
}

void on_response(Visit& visit, const std::string& id, const Json& response) {
  const auto found = visit.traffic.pending().find(id);
  if (found == visit.traffic.pending().end()) return;
  const Traffic::Request request = found->second;
  const int status = response.value("status", 0);
  const auto type = response.value("mimeType", "");
  const auto now = Clock::now();
  visit.traffic.answer(id, status, now, type.ends_with("json"));
  if (type == "text/event-stream") {
    visit.traffic.end(id, now);
  } else if (request.kind == Traffic::Kind::script && type == "text/html" && status == 200) {
    // A single-page site answers for a chunk that a deploy removed with its shell.
    visit.traffic.fail(id, "it is HTML", now);
  }
}

void on_failure(Visit& visit, const std::string& id, const Json& event) {
  if (event.value("canceled", false)) return visit.traffic.end(id, Clock::now());
  visit.inputs.recording.fail(id);
  if (id == visit.document_request && visit.document && visit.document->status < 400) {
    visit.fail(RenderFailure::Kind::origin_down,
               "the document was cut short: " + event.value("errorText", ""));
  }
  const auto cause = event.contains("corsErrorStatus") ? "refused by CORS" : event.value("errorText", "");
  visit.traffic.fail(id, cause == "net::ERR_SOCKS_CONNECTION_FAILED" ? "no connection" : cause, Clock::now());
}

}  // namespace

void on_network_event(Visit& visit, const std::string& method, const Json& event) {
  const auto id = event.value("requestId", "");
  const bool was_waiting = !visit.traffic.pending().empty();
  if (method == "Network.requestWillBeSent") {
    on_request(visit, id, event);
  } else if (method == "Network.responseReceived") {
    on_response(visit, id, event.at("response"));
  } else if (method == "Network.loadingFinished") {
    visit.traffic.end(id, Clock::now());
  } else if (method == "Network.loadingFailed") {
    on_failure(visit, id, event);
  } else if (method == "Network.webSocketCreated") {
    // ws://host is the origin http://host.
    const auto url = normalize_url("http" + event.value("url", "ws").substr(2));
    if (url) open_channel(visit, id, "a WebSocket to ", *url);
  } else if (method == "Network.webSocketFrameReceived" || method == "Network.eventSourceMessageReceived") {
    if (auto channel = visit.channels.extract(id)) visit.inputs.recording.miss(std::move(channel.mapped()));
  }
  if (was_waiting && visit.traffic.pending().empty()) visit.stir();
}

}  // namespace prerenderd::chromium
