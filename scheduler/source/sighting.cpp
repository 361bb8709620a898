#include "scheduler/source/sighting.h"

#include <fmt/format.h>

#include <algorithm>

#include "scheduler/base/headers.h"
#include "scheduler/render/traffic.h"
#include "scheduler/source/rule_source.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

constexpr std::size_t kMaxValidatorBytes = 256;

std::string validator(const Headers& headers, std::string_view name) {
  const auto value = header_value(headers, name);
  return std::string(value.size() <= kMaxValidatorBytes ? value : "");
}

// Only then is what the page got what a probe would have got.
bool stands_for(const SeenRequest& seen, const SourceRequest& request) {
  return seen.method == request.method && seen.request_body == request.body &&
         header_value(seen.request_headers, "cookie").empty() &&
         header_value(seen.request_headers, "authorization").empty() &&
         normalize_url(seen.url) == request.url;
}

FailedSource failure_of(SourceId id, const SeenRequest& request) {
  const std::string url = for_reason(request.url);
  if (request.status == 0) return {id, url + " did not answer"};
  return {id,
          fmt::format("{} answered {}{}", url, request.status, request.status < 300 ? " with no data" : "")};
}

}  // namespace

std::optional<SourceIdentity> rule_source(const std::vector<Rule>& rules, std::string_view url) {
  const Rule* rule = rule_for(rules, url);
  auto request = rule != nullptr ? request_for(*rule, url) : std::nullopt;
  if (!request) return std::nullopt;
  const SourceId id = source_id(*rule, *request);
  return SourceIdentity{id, std::move(*request), rule->name};
}

Reading with_validators(Reading reading, const Headers& response_headers) {
  reading.etag = validator(response_headers, "etag");
  reading.last_modified = validator(response_headers, "last-modified");
  // Within the second that it names, the answer can change again and keep the same date.
  if (reading.last_modified == header_value(response_headers, "date")) reading.last_modified.clear();
  return reading;
}

std::optional<Reading> read_by_rule(const Rule& rule, const Answer& answer, const Headers& response_headers) {
  auto fields = extract(rule, answer);
  if (!fields) return std::nullopt;
  const bool names_fields = !rule.fields.empty() || rule.source == Rule::Source::jsonld;
  return with_validators({std::move(*fields), rule_hash(rule), names_fields}, response_headers);
}

PageSources sources_by_rule(const Rule& rule, SourceIdentity source, const Render& render) {
  for (const SeenRequest& request : render.failed) {
    if (stands_for(request, source.request) && !rule.statuses.contains(request.status))
      return {{{source}}, false, {failure_of(source.id, request)}};
  }
  std::optional<Reading> agreed;
  for (const SeenRequest& request : render.seen) {
    if (!rule.headers.empty() || !stands_for(request, source.request)) continue;
    const Headers& headers = request.response_headers;
    auto reading = read_by_rule(rule,
                                {request.status, header_value(headers, "content-type"), request.response_body,
                                 header_value(headers, "location")},
                                headers);
    // Devices, or two requests of one page, that saw different values prove neither.
    if (!reading || (agreed && agreed->fields != reading->fields)) return {{{std::move(source)}}};
    agreed = std::move(reading);
  }
  const bool tied = agreed.has_value();
  return {{{std::move(source), std::move(agreed)}}, tied};
}

PageSources learned_sources(const Render& render, std::span<const std::string> probed_origins, WallTime now) {
  PageSources found{.tied = render.unwatched.empty() && render.other_data_origins.empty()};
  bool has_document = false;
  std::set<SourceId> known;
  for (const SeenRequest& seen : render.seen) {
    if (is_beacon(seen)) continue;
    auto learned = learn(seen, now);
    if (learned && known.contains(learned->id)) continue;
    const bool failed = !learned && !seen.document && seen.status / 100 != 3;
    if (const auto id = failed ? learned_id(seen, now) : std::nullopt)
      found.failed.push_back(failure_of(*id, seen));
    if (!learned || known.size() >= kMaxSourcesPerPage ||
        std::ranges::find(probed_origins, origin_of(learned->request.url)) == probed_origins.end()) {
      found.tied = false;
      continue;
    }
    known.insert(learned->id);
    has_document = has_document || learned->document;
    found.sightings.push_back(
        {.source = {learned->id, learned->request, std::nullopt, learned->shape, learned->shell},
         .seen = with_validators({learned->fields}, seen.response_headers),
         .shell = learned->shell ? learned : std::nullopt,
         .credentialed = learned->credentialed,
         .script = seen.script});
  }
  for (const SeenRequest& request : render.failed) {
    const auto id = learned_id(request, now);
    // A retry or a poll with a cache-busting parameter is another URL, and the same source.
    const bool other_device =
        std::ranges::find(render.seen, request.url, &SeenRequest::url) != render.seen.end();
    if (is_beacon(request) || (id && known.contains(*id) && !other_device)) continue;
    found.tied = false;
    if (id) found.failed.push_back(failure_of(*id, request));
  }
  found.tied = found.tied && has_document;
  return found;
}

std::string route_name(const Site& site, std::string_view url) {
  if (const Route* route = site.route(url)) return route->path.expression();
  const std::string_view path = path_of(url);
  const auto folder_end = path.find('/', 1);
  return std::string(origin_of(url))
      .append(folder_end == std::string_view::npos ? "/" : path.substr(0, folder_end + 1));
}

}  // namespace prerenderd
