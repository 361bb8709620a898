#include "scheduler/source/replay.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "scheduler/base/headers.h"
#include "scheduler/base/pattern.h"
#include "scheduler/base/text.h"
#include "scheduler/source/graphql.h"
#include "scheduler/source/json_values.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

using nlohmann::json;
constexpr auto npos = std::string_view::npos;

// Dropping too much is safe: the replay then differs, and the source is not kept.
bool names_credential(std::string_view name) {
  static const Pattern kName(
      "(?i)token|secret|passw|signature|credential|session|csrf|xsrf|jwt|hmac|bearer|authoriz|authentic|"
      "(api|access|auth|app|client|private|subscription|license)[-_]?key|^x-(amz|goog)-|"
      "(^|[-_.])(auth|sig|sid|pwd|pass|otp|ticket|phpsessid)$|^key(-pair-id)?$");
  return kName.matches(name);
}

bool shows_credential(std::string_view text) {
  static const Pattern kText(
      R"(eyJ[\w-]{8,}\.[\w-]{8,}\.|(?i:sessionid=|(token|secret|password|api_?key)\s*:\s*\\?"))");
  return kText.matches(text);
}

bool holds_credential(const json& value) {
  if (!value.is_structured()) return false;
  for (const auto& item : value.items()) {
    if ((item.value().is_string() && names_credential(item.key())) || holds_credential(item.value()))
      return true;
  }
  return false;
}

bool keep_headers(const Headers& sent, Replay& replay) {
  static const Pattern kSafe(
      "^(accept|accept-language|content-type|x-requested-with|apollo-require-preflight)$");
  static const Pattern kFromBrowser(
      "^(:.*|sec-.*|if-.*|host|connection|content-length|user-agent|referer|origin|accept-encoding|"
      "cache-control|pragma|priority|dnt|upgrade-insecure-requests|x-prerender)$");
  static const Pattern kOverride("^x-(http-)?method");
  for (const auto& [name, value] : sent) {
    if (kOverride.matches(name)) return false;
    static const Pattern kPrintable("^[ -~]{0,512}$");
    if (kSafe.matches(name) && kPrintable.matches(value)) {
      replay.request.headers.emplace_back(name, value);
    } else if (!kFromBrowser.matches(name)) {
      replay.credentialed = true;
    }
  }
  std::ranges::sort(replay.request.headers);
  return true;
}

bool keep_parameter(std::string_view parameter, Replay& replay) {
  const std::size_t equals = std::min(parameter.find('='), parameter.size());
  const std::string name = percent_decode(parameter.substr(0, equals));
  std::string value(parameter.substr(std::min(equals + 1, parameter.size())));
  std::ranges::replace(value, '+', ' ');
  value = percent_decode(value);

  static const Pattern kWrites(R"((?s)\b(mutation|subscription)\b.*\{)");
  const auto query = name == "query" ? graphql_query_name(value) : std::nullopt;
  if (name == "_method" || (!query && kWrites.matches(value))) return false;
  const auto structured = parse_json(value);
  if (names_credential(name) || shows_credential(value) || shows_credential(name) ||
      (structured && holds_credential(*structured))) {
    replay.credentialed = true;
    return true;
  }
  if (name == "operationName") replay.operation = value;
  if (query && replay.operation.empty()) replay.operation = *query;
  replay.parameters.emplace_back(parameter);
  return true;
}

bool keep_url(std::string url, Replay& replay) {
  url.resize(std::min(url.find('#'), url.size()));
  const std::size_t host = url.find("//") + 2;
  if (const std::size_t at = url.rfind('@', url.find_first_of("/?", host)); at != npos && at >= host) {
    url.erase(host, at + 1 - host);
    replay.credentialed = true;
  }
  const auto normal = normalize_url(url);
  if (!normal || normal->size() > kMaxReplayUrlBytes || shows_credential(path_of(*normal))) return false;

  std::size_t at = normal->find('?');
  replay.request.url = normal->substr(0, at);
  while (at != npos) {
    const std::size_t start = at + 1;
    at = normal->find('&', start);
    if (!keep_parameter(std::string_view(*normal).substr(start, at - start), replay)) return false;
  }
  if (!replay.parameters.empty()) replay.request.url += fmt::format("?{}", fmt::join(replay.parameters, "&"));
  return true;
}

// A persisted query with no text might be a mutation, and so might a body with other members.
std::optional<std::string> query_name(const json& call) {
  if (!call.is_object() || !call.contains("query") || !call["query"].is_string()) return std::nullopt;
  for (const auto& item : call.items()) {
    const std::string& key = item.key();
    if (key != "query" && key != "variables" && key != "operationName" && key != "extensions")
      return std::nullopt;
  }
  return graphql_query_name(call["query"].get<std::string>());
}

bool keep_graphql_body(const std::string& body, Replay& replay) {
  if (body.size() > kMaxReplayBodyBytes || shows_credential(body)) return false;
  const auto calls = parse_json(body);
  if (!calls) {
    const auto name = graphql_query_name(body);
    replay.operation = name.value_or("");
    replay.request.body = body;
    return name && header_value(replay.request.headers, "content-type").starts_with("application/graphql") &&
           valid_text(body) == body;
  }
  if (calls->empty() || holds_credential(*calls)) return false;
  replay.operation.clear();
  for (const json& call : calls->is_array() ? *calls : json::array({*calls})) {
    const auto name = query_name(call);
    if (!name) return false;
    append_value(replay.operation, *name);
  }
  // What was checked is what is sent: a repeated member could otherwise hide a mutation.
  replay.request.body = calls->dump();
  return true;
}

}  // namespace

std::optional<Replay> replay_of(const SeenRequest& seen) {
  Replay replay;
  replay.request.method = seen.method;
  if (!keep_headers(seen.request_headers, replay) || !keep_url(seen.url, replay)) return std::nullopt;
  if (seen.method == "GET" || (seen.method == "POST" && keep_graphql_body(seen.request_body, replay)))
    return replay;
  return std::nullopt;
}

}  // namespace prerenderd
