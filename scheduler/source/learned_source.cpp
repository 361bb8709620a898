#include "scheduler/source/learned_source.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "scheduler/base/ascii.h"
#include "scheduler/base/headers.h"
#include "scheduler/base/html.h"
#include "scheduler/base/pattern.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

constexpr std::size_t kMaxShellTextBytes = 200;  // room for a header and "Loading"
constexpr std::size_t kMaxShapeBytes = 300;
constexpr std::size_t kMaxValidatorBytes = 256;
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

std::vector<std::string> telling_parameters(const Replay& replay, bool document, WallTime now) {
  std::vector<std::string> parameters = replay.parameters;
  if (!document) std::erase_if(parameters, [&](const std::string& one) { return busts_cache(one, now); });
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
  if (!replay.operation.empty()) {
    shape += " " + replay.operation;
  } else if (replay.safety == Replay::Safety::unknown) {
    // A trial without a write must leave the page its read of the same address.
    shape += " " + replay.request.method;
  }
  return shortened(shape, kMaxShapeBytes);
}

SourceId id_of(const SourceRequest& request, const std::vector<std::string>& parameters) {
  Fields parts{{"learned", request.method},
               {"url", request.url.substr(0, request.url.find('?'))},
               {"parameters", fmt::to_string(fmt::join(parameters, "&"))},
               {"body", request.body}};
  // These two say which page asked, and pages share sources.
  for (const auto& [name, value] : request.headers) {
    if (name != "referer" && name != "origin") parts["header " + name] = value;
  }
  return SourceId{fingerprint(parts)};
}

// A parameter such as `key=footer` or `token=ETH` is named like a credential, and so is never shown, but it
// says what is asked. What a machine made up is long, or mixes letters and digits.
bool chooses_content(const std::string& parameter) {
  static const Pattern kChoice(R"((?i)^[^=]*(page|next|continuation)[-_]?token=|=(\D{1,32}|\d{1,7})$)");
  return kChoice.matches(percent_decode(parameter));
}

// Leaves out each word that has a digit or is very long, as timings, ids and tokens are.
std::string without_tokens(std::string_view text) {
  constexpr std::size_t kLongestWord = 15;
  const auto in_word = [](char c) {
    return ascii::is_letter(c) || ascii::is_digit(c) ||
           std::string_view("+/=_-").find(c) != std::string_view::npos;
  };
  std::string kept;
  while (!text.empty()) {
    const std::string_view word =
        text.substr(0, std::max<std::ptrdiff_t>(1, std::ranges::find_if_not(text, in_word) - text.begin()));
    const bool token =
        std::ranges::any_of(word, ascii::is_digit) || (word.size() > kLongestWord && word[0] != '/');
    if (!token) kept += word;
    text.remove_prefix(word.size());
  }
  return kept;
}

bool is_shell(const Fields& fields, std::string_view html) {
  const bool scripted =
      std::ranges::any_of(fields, [](const auto& field) { return field.first.starts_with("script"); });
  return scripted && fields.contains("text") && visible_text_bytes(html) <= kMaxShellTextBytes;
}

}  // namespace

SourceIdentity identity_of(const Replay& replay, bool document, WallTime now) {
  auto parameters = telling_parameters(replay, document, now);
  SourceIdentity identity{.kind = document ? SourceKind::document : SourceKind::learned,
                          .request = replay.request,
                          .shape = shape_of(replay, parameters),
                          .credentials = replay.credentials};
  const std::size_t open = parameters.size();
  if (replay.credentials)
    std::ranges::copy_if(replay.credentials->parameters, std::back_inserter(parameters), chooses_content);
  identity.id = id_of(replay.request, parameters);
  // No other source may replace such a parameter with its own.
  if (parameters.size() > open)
    identity.credentials->id = CredentialsId{static_cast<std::int64_t>(identity.id)};
  return identity;
}

SourceIdentity document_identity(const Replay& replay, const Reading& reading, std::string_view html,
                                 SourceKind shared_as, WallTime now) {
  SourceIdentity identity = identity_of(replay, true, now);
  const std::string& url = replay.request.url;
  // A shell that names its page was made for that page, with data that may change. A time in the address of
  // an asset may differ for each request, which only a source that keeps its id can learn.
  static const Pattern kTimeInAsset(R"((src|href)=[^\s>]*[?=]\d{10})");
  const bool stamped = kTimeInAsset.matches(html);
  if (shared_as == SourceKind::shell &&
      (stamped || !is_shell(reading.fields, html) || names(html, last_segment_of(url))))
    return identity;
  Fields parts{{"kind", std::to_string(static_cast<int>(shared_as))},
               {"origin", std::string(origin_of(url))}};
  if (stamped) parts["url"] = url;
  if (shared_as == SourceKind::shell) parts["markup"] = without_tokens(html);
  for (const auto& [field, value] : reading.fields)
    parts["field " + field] = tells_shells_apart(field) && !stamped ? value : "";
  identity.id = SourceId{fingerprint(parts)};
  identity.kind = shared_as;
  identity.shape = std::string(origin_of(url)) + " shell";
  return identity;
}

bool tells_shells_apart(std::string_view field) {
  static const Pattern kRead(
      "^(status|scripts|styles|links|text|title|meta (description|robots|og:.*|twitter:.*))$");
  return kRead.matches(field);
}

std::optional<Reading> read_learned(SourceKind kind, const Answer& answer, const Headers& headers) {
  Fields list_sums;
  auto fields = learned_fields(answer, &list_sums);
  if (!fields) return std::nullopt;
  if (kind == SourceKind::assets) {
    std::erase_if(*fields, [](const auto& field) {
      return field.first != kScriptsField && field.first != kStylesField && field.first != kStatusField;
    });
  }
  // Builds with fixed file times give a new shell the old one's ETag, and a shell is small.
  if (kind >= SourceKind::shell || is_shell(*fields, answer.body)) return Reading{std::move(*fields)};
  return with_validators({.fields = std::move(*fields), .list_sums = std::move(list_sums)}, headers);
}

Reading with_validators(Reading reading, const Headers& response_headers) {
  const auto validator = [&](std::string_view name) {
    const auto value = header_value(response_headers, name);
    return std::string(value.size() <= kMaxValidatorBytes ? value : "");
  };
  reading.etag = validator("etag");
  reading.last_modified = validator("last-modified");
  // Within the second that it names, the answer can change again and keep the same date.
  if (reading.last_modified == header_value(response_headers, "date")) reading.last_modified.clear();
  return reading;
}

bool asks_for_query_text(const Answer& answer) {
  static const Pattern kUnknown("(?s)errors.*(PersistedQueryNot(Found|Supported)|PERSISTED_QUERY_NOT_FOUND)");
  return answer.body.size() < 4096 && kUnknown.matches(answer.body);
}

bool names_a_collector(std::string_view url) {
  static const Pattern kCollector(
      R"((?i)^[^?]*/(beacon|collect|track|analytics|telemetry|rum|pixel|ping|log)(\.\w+)?/?(\?|$))");
  return kCollector.matches(url);
}

bool is_beacon(const SeenRequest& seen, bool reads) {
  // A request that fails cannot be tried, so only what it says can tell that it reports a visit.
  static const Pattern kVisit(
      R"re((?i)"(anonymous_?id|distinct_id)"\s*:|(^|[&"])(event|event_?(name|type)|type|name|n|en|t))re"
      R"re(("\s*:\s*"|=)\$?(page[ _-]?(view(ed)?|leave|load)|impression|LCP|CLS|INP|FCP|TTFB)("|&|$))re");
  if (seen.document) return false;
  const bool ok = Answer{seen.status}.ok();
  if (seen.method == "OPTIONS") return true;
  // A read that is empty now may have content later, and a parcel is tracked too.
  if (reads || seen.method == "GET" || seen.method == "HEAD")
    return ok && seen.response_body.empty() && names_a_collector(seen.url);
  if (!ok) return names_a_collector(seen.url) || kVisit.matches(seen.request_body);
  return seen.response_body.empty() ||
         (names_a_collector(seen.url) && seen.response_body.size() <= kMaxReceiptBytes);
}

}  // namespace prerenderd
