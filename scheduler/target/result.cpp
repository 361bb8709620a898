#include "scheduler/target/result.h"

#include <algorithm>

#include "scheduler/base/headers.h"
#include "scheduler/base/text.h"
#include "scheduler/pacing/pushback.h"
#include "scheduler/render/directives.h"
#include "scheduler/sitemap/links.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// The longest pause that the site's own origins asked for.
std::optional<Duration> retry_after_of(const Render& render, const Site& site, WallTime now) {
  std::optional<Duration> longest;
  const auto note = [&](int status, const Headers& headers) {
    if (Pushback::pushes_back(status, false))
      longest = std::max(longest, parse_retry_after(header_value(headers, "retry-after"), now));
  };
  for (const Capture& capture : render.captures) note(capture.status, capture.headers);
  for (const auto* requests : {&render.seen, &render.failed}) {
    for (const SeenRequest& request : *requests) {
      if (site.has_origin(origin_of(request.url))) note(request.status, request.response_headers);
    }
  }
  return longest ? std::optional(std::min(*longest, Pushback::kLongestPause)) : std::nullopt;
}

bool redirects_to_itself(const Capture& capture, const std::string& url, const Site& site) {
  if (capture.status / 100 != 3) return false;
  const auto location = resolve_url(url, header_value(capture.headers, "location"));
  return location && same_target(site, url, *location);
}

}  // namespace

Result make_result(const Lease& lease, const Render& render, Inputs inputs, const ResultRules& rules,
                   WallTime now) {
  Result result{.lease = lease.token,
                .url = lease.url,
                .route = rules.site.route_name(lease.url),
                .routine_interval = rules.routine_interval,
                .retry_after = retry_after_of(render, rules.site, now),
                .data_gone = render.data_gone};
  auto made = make_snapshots(render, rules.devices);
  if (const auto* failure = std::get_if<RenderFailure>(&made)) {
    result.failure = {failure->kind, one_line(failure->reason)};
    return result;
  }
  const auto circles = [&](const Capture& capture) {
    return redirects_to_itself(capture, lease.url, rules.site);
  };
  if (std::ranges::any_of(render.captures, circles)) {
    result.failure = {RenderFailure::Kind::rejected, "the page redirects to itself"};
    return result;
  }
  result.snapshots = std::move(std::get<std::vector<Snapshot>>(made));
  result.inputs = std::move(inputs);
  const Capture& first = render.captures.front();
  // With a request failing, any page may look like any other.
  if (rules.not_found != nullptr && first.status == 200 && result.inputs.failed.empty() &&
      rules.not_found->matches(lease.url, first.html)) {
    for (Snapshot& snapshot : result.snapshots) snapshot.facts = as_not_found(std::move(snapshot.facts));
  } else if (rules.find_links) {
    result.links = sitemap::links_in(first, lease.url, rules.site);
  }
  return result;
}

}  // namespace prerenderd
