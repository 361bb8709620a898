#include "daemon/render/chromium/visit.h"

#include <algorithm>

#include "scheduler/base/headers.h"
#include "scheduler/render/directives.h"
#include "scheduler/render/readiness.h"
#include "scheduler/url/url.h"

namespace prerenderd::chromium {

void Visit::stir() {
  ++stirs;
  changed.notify();
}

void Visit::finish(Capture result) {
  if (over()) return;
  capture = itinerary.departure().value_or(std::move(result));
  capture->device = device;
  changed.notify();
}

void Visit::fail(RenderFailure::Kind kind, std::string reason) {
  if (over()) return;
  // A browser that broke has not shown where the way ends.
  if (away() && kind != RenderFailure::Kind::failed) return finish({});
  failure = {.kind = kind, .reason = std::move(reason)};
  changed.notify();
}

bool Visit::redirect(Capture result, bool sets_cookie) {
  if (over()) return false;
  const bool was_away = away();
  const bool within_site = is_own(normalize_url(header_value(result.headers, "location")).value_or(""));
  const auto verdict = itinerary.take({std::move(result), within_site, sets_cookie});
  if (away() && !was_away) inputs_of_departure = std::exchange(inputs, {});
  if (verdict == Itinerary::Verdict::stop) finish({});
  if (verdict == Itinerary::Verdict::circle)
    fail(RenderFailure::Kind::rejected, "the page keeps reloading or redirecting to itself");
  return !over();
}

std::optional<Capture> Visit::departure_for(std::string_view location) {
  auto result = redirect_capture(refreshes_at_once ? 301 : 302, {}, request.url, location);
  const bool reloads = same_target(settings.site, request.url, location);
  if (auto doubt = reloads ? std::nullopt : reason_to_doubt_redirect(traffic)) {
    fail(RenderFailure::Kind::rejected, std::move(*doubt));
  } else if (!result) {
    fail(RenderFailure::Kind::rejected, "the page left for an address that is not a web page");
  }
  return over() ? std::nullopt : std::move(result);
}

void Visit::begin_load() {
  document.reset();
  parsed = refreshes_at_once = false;
  leaving_until = {};
  traffic = Traffic(Clock::now());
  inputs.recording = {};
  // What a second load shows depends on what the first one left behind, which no probe can repeat.
  if (++loads > 1) inputs.recording.miss("a second load of the page");
}

void Visit::add_to(Render& render) {
  Inputs& used = away() ? inputs_of_departure : inputs;
  if (used.document) record_seen(render, std::move(*used.document));
  used.recording.add_to(render);
  if (!data_gone.empty()) render.data_gone = std::move(data_gone);
  if (capture) render.captures.push_back(std::move(*capture));
  render.failure = std::move(failure);
}

bool Visit::is_own(std::string_view normalised_url) const {
  return !normalised_url.empty() && std::ranges::find(origins, origin_of(normalised_url)) != origins.end();
}

}  // namespace prerenderd::chromium
