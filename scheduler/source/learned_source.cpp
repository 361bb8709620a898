#include "scheduler/source/learned_source.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "scheduler/base/headers.h"
#include "scheduler/base/html.h"
#include "scheduler/base/pattern.h"
#include "scheduler/source/replay.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

constexpr std::size_t kMaxShellTextBytes = 200;  // room for a header and "Loading"
constexpr std::size_t kMaxShapeBytes = 300;
constexpr std::size_t kMaxReceiptBytes = 64;  // {"ok":true} and the like

bool is_present_time(const std::string& value, WallTime now) {
  static const Pattern kTime(R"(^\d{10}(\d{3})?(\.\d+)?$)");
  if (!kTime.matches(value)) return false;
  const Seconds time(std::strtod(value.substr(0, 10).c_str(), nullptr));
  return std::chrono::abs(time - now.time_since_epoch()) < 1h;
}

// Taking a real parameter for one would merge two sources, so a name alone is not enough.
bool busts_cache(const std::string& parameter, WallTime now) {
  static const Pattern kNamed(
      R"((?i)^(_=|(_ts?|_dc|_?cb|(cache[-_]?)?bust(er)?|no[-_]?cache|nonce|rnd|rand(om)?)=.*(\d.{3}|.{3}\d)))");
  static const Pattern kMeaningful("(?i)^[^=]*(id|sku|lat|latitude|lng|lon|longitude)=");
  static const Pattern kFraction(R"(^0\.\d{10,}$)");
  if (kNamed.matches(parameter)) return true;
  const std::string value = parameter.substr(parameter.find('=') + 1);  // all of it if it has no name
  return !kMeaningful.matches(parameter) && (kFraction.matches(value) || is_present_time(value, now));
}

std::vector<std::string> telling_parameters(const SeenRequest& seen, const Replay& replay, WallTime now) {
  std::vector<std::string> parameters = replay.parameters;
  if (!seen.document)
    std::erase_if(parameters, [&](const std::string& one) { return busts_cache(one, now); });
  return parameters;
}

// A word after /api or /v2 names an endpoint; one after /products or /p names an item.
std::string segment_shape(const std::string& segment, const std::string& previous) {
  static const Pattern kApiRoot(R"(^(api|v\d{1,2})$)");
  static const Pattern kNumbered(R"(\d)");
  static const Pattern kSlug("[-_%.]");
  static const Pattern kCollection("^([a-z]|[a-z]{3,}s|product|blog|category|item|post|article|page)$");
  static const Pattern kExtension(R"(\.[A-Za-z]{1,8}$)");
  if (segment.empty() || kApiRoot.matches(segment)) return segment;
  const bool varies =
      kNumbered.matches(segment) ||
      (!kApiRoot.matches(previous) && (kSlug.matches(segment) || kCollection.matches(previous)));
  if (!varies) return segment;
  return kExtension.matches(segment) ? "*" + segment.substr(segment.rfind('.')) : "*";
}

std::string shape_of(const Replay& replay, const std::vector<std::string>& parameters) {
  std::string shape(origin_of(replay.request.url));
  std::string previous;
  for (std::string_view path = path_of(replay.request.url); !path.empty();) {
    std::string segment(path.substr(1, path.find('/', 1) - 1));
    path.remove_prefix(segment.size() + 1);
    shape += "/" + segment_shape(segment, previous);
    previous = std::move(segment);
  }
  std::set<std::string> names;
  for (const std::string& parameter : parameters) names.insert(parameter.substr(0, parameter.find('=')));
  if (!names.empty()) shape += fmt::format("?{}", fmt::join(names, "&"));
  if (!replay.operation.empty()) shape += " " + replay.operation;
  return shortened(shape, kMaxShapeBytes);
}

SourceId id_of(const SourceRequest& request, const std::vector<std::string>& parameters) {
  Fields parts{{"learned", request.method},
               {"url", request.url.substr(0, request.url.find('?'))},
               {"parameters", fmt::to_string(fmt::join(parameters, "&"))},
               {"body", request.body}};
  for (const auto& [name, value] : request.headers) parts["header " + name] = value;
  return SourceId{fingerprint(parts)};
}

bool is_shell(const Fields& fields, std::string_view html) {
  const bool scripted =
      std::ranges::any_of(fields, [](const auto& field) { return field.first.starts_with("script"); });
  return scripted && visible_text_bytes(html) <= kMaxShellTextBytes;
}

}  // namespace

bool is_beacon(const SeenRequest& seen) {
  static const Pattern kCollector(
      R"((?i)^[^?]*/(beacon|collect|track|analytics|telemetry|rum|pixel|ping|log)(\.\w+)?/?(\?|$))");
  if (seen.document) return false;
  if (seen.method == "OPTIONS" || seen.status == 204) return true;
  const bool ok = Answer{seen.status}.ok();
  if (ok && seen.response_body.empty()) return true;
  return kCollector.matches(seen.url) && (!ok || seen.response_body.size() <= kMaxReceiptBytes);
}

std::optional<LearnedSource> learn(const SeenRequest& seen, WallTime now) {
  if (is_beacon(seen) || seen.response_body.size() > kMaxSourceBytes) return std::nullopt;
  auto replay = replay_of(seen);
  if (!replay) return std::nullopt;
  auto fields = learned_fields({seen.status, header_value(seen.response_headers, "content-type"),
                                seen.response_body, header_value(seen.response_headers, "location")});
  if (!fields) return std::nullopt;

  const auto parameters = telling_parameters(seen, *replay, now);
  return LearnedSource{.request = replay->request,
                       .id = id_of(replay->request, parameters),
                       .shape = shape_of(*replay, parameters),
                       .document = seen.document,
                       .shell = seen.document && is_shell(*fields, seen.response_body),
                       .credentialed = replay->credentialed,
                       .fields = std::move(*fields)};
}

std::optional<SourceId> learned_id(const SeenRequest& seen, WallTime now) {
  const auto replay = replay_of(seen);
  return replay ? std::optional(id_of(replay->request, telling_parameters(seen, *replay, now)))
                : std::nullopt;
}

SourceId shell_id(const LearnedSource& shell, const std::set<std::string>& masked, TargetId target) {
  Fields parts{{"shell", std::string(origin_of(shell.request.url))},
               {"sample", std::to_string(static_cast<std::uint64_t>(target) % kShellSample)}};
  for (const FieldChange& field : differences({}, shell.fields, masked))
    parts["field " + field.field] = field.to;
  return SourceId{fingerprint(parts)};
}

}  // namespace prerenderd
