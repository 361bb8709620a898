#include "daemon/render/chromium/visit.h"

#include <algorithm>

#include "scheduler/render/directives.h"
#include "scheduler/render/readiness.h"
#include "scheduler/url/url.h"

namespace prerenderd::chromium {

void Visit::finish(Capture result) {
  if (over()) return;
  result.device = device;
  capture = std::move(result);
  changed.notify();
}

void Visit::fail(RenderFailure::Kind kind, std::string reason) {
  if (over()) return;
  failure = {.kind = kind, .reason = std::move(reason)};
  changed.notify();
}

void Visit::leave_for(std::string_view location) {
  if (auto doubt = reason_to_doubt_redirect(traffic)) {
    fail(RenderFailure::Kind::rejected, std::move(*doubt));
  } else if (auto redirect = redirect_capture(302, {}, request.url, location)) {
    finish(std::move(*redirect));
  } else {
    fail(RenderFailure::Kind::rejected, "the page left for an address that is not a web page");
  }
}

void Visit::add_to(Render& render) {
  if (last_answer) record_seen(render, std::move(*last_answer));
  recording.add_to(render);
  if (!data_gone.empty()) render.data_gone = std::move(data_gone);
  if (capture) render.captures.push_back(std::move(*capture));
  render.failure = std::move(failure);
}

bool Visit::is_own(std::string_view normalised_url) const {
  return std::ranges::find(origins, origin_of(normalised_url)) != origins.end();
}

}  // namespace prerenderd::chromium
