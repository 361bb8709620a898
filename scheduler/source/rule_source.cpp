#include "scheduler/source/rule_source.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/base/headers.h"
#include "scheduler/base/text.h"
#include "scheduler/source/json_values.h"
#include "scheduler/source/learned_source.h"
#include "scheduler/source/xpath.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

using Groups = std::vector<std::string>;
constexpr auto npos = std::string_view::npos;

// The n of a $n at `at`, or 0.
int group_at(std::string_view text, std::size_t at) {
  return text[at] == '$' && at + 1 < text.size() && ascii::is_digit(text[at + 1]) ? text[at + 1] - '0' : 0;
}

int highest_group(std::string_view text) {
  int highest = 0;
  for (std::size_t at = 0; at < text.size(); ++at) highest = std::max(highest, group_at(text, at));
  return highest;
}

// Replaces each $n by `spell(what it captured, the template before it)`, which may refuse.
template <class Spell>
std::optional<std::string> fill(std::string_view text, const Groups& groups, Spell spell) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t group = group_at(text, at);
    if (group == 0) {
      out += text[at];
      continue;
    }
    if (group >= groups.size()) return std::nullopt;
    const std::optional<std::string> spelled = spell(groups[group], text.substr(0, at));
    if (!spelled) return std::nullopt;
    out += *spelled;
    ++at;
  }
  return out;
}

std::string as_parameter(const std::string& captured, std::string_view /*before*/ = {}) {
  return percent_encode(percent_decode(captured));
}

bool origin_has_group(std::string_view url) {
  return highest_group(url.substr(0, url.find_first_of("/?#", url.find("//") + 2))) > 0;
}

std::optional<std::string> fill_url(std::string_view url, const Groups& groups) {
  if (origin_has_group(url)) return std::nullopt;
  // What a path captured is escaped for a path already, and keeps its slashes.
  const auto filled = fill(url, groups, [](const std::string& captured, std::string_view before) {
    return before.find('?') == npos ? captured : as_parameter(captured);
  });
  if (!filled) return std::nullopt;
  std::string path = percent_decode(filled->substr(0, filled->find('?'))) + '/';
  std::ranges::replace(path, '\\', '/');
  if (path.find("/../") != npos || path.find("/./") != npos) return std::nullopt;
  return normalize_url(*filled);
}

// The JSON string that `before` ends in, so far.
std::optional<std::string_view> open_string(std::string_view before) {
  std::size_t start = npos;
  for (std::size_t at = 0; at < before.size(); ++at) {
    if (before[at] == '\\') {
      ++at;
    } else if (before[at] == '"') {
      start = start == npos ? at : npos;
    }
  }
  if (start == npos) return std::nullopt;
  return before.substr(start);
}

std::optional<std::string> as_json(const std::string& captured, std::string_view before) {
  const std::string text = percent_decode(captured);
  const auto string = open_string(before);
  if (!string) {
    const auto value = parse_json(text);
    return value && value->is_number() ? std::optional(value->dump()) : std::nullopt;
  }
  // The string is itself GraphQL or JSON, whose syntax one layer of escapes does not keep out.
  if (string->find('{') != npos && text.find_first_of("\"\\{}()[]:,#@$ \t\r\n") != npos) return std::nullopt;
  if (valid_text(text) != text) return std::nullopt;
  const std::string quoted = nlohmann::json(text).dump();
  return quoted.substr(1, quoted.size() - 2);
}

bool has_json_body(const Rule& rule) {
  const std::string_view body = ascii::trim(rule.body);
  return body.starts_with('{') || body.starts_with('[');
}

std::optional<SourceRequest> json_request(const Rule& rule, const Groups& groups) {
  const auto url = fill_url(rule.url, groups);
  const auto body =
      has_json_body(rule) ? fill(rule.body, groups, as_json) : fill(rule.body, groups, as_parameter);
  if (!url || !body) return std::nullopt;
  return SourceRequest{rule.method, *url, *body, rule_headers(rule)};
}

std::optional<std::string> request_problem(const Rule& rule) {
  if (rule.url.empty()) return "a json rule needs a url";
  if (rule.method != "GET" && rule.method != "POST") return R"(method must be "GET" or "POST")";
  if (rule.method == "GET" && !rule.body.empty()) return R"(a body needs method = "POST")";
  const int highest = std::max(highest_group(rule.url), highest_group(rule.body));
  if (highest > rule.path.groups()) return fmt::format("${0} is used, but path has no group {0}", highest);
  if (origin_has_group(rule.url)) return "url cannot have $1 to $9 in its origin";
  const auto example = json_request(rule, Groups(highest + 1, "1"));
  if (!example) return "url must be an absolute http or https URL, with no user name and no . or .. segment";
  if (header_value(example->headers, "content-type").find("json") != npos && !rule.body.empty() &&
      !parse_json(example->body)) {
    return "body is not valid JSON";
  }
  return std::nullopt;
}

}  // namespace

const Rule* rule_for(std::span<const Rule> rules, std::string_view url) {
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
    return (rule.origins.empty() || std::ranges::find(rule.origins, origin_of(url)) != rule.origins.end()) &&
           rule.path.matches(path_of(url));
  });
  return found == rules.end() ? nullptr : &*found;
}

std::optional<SourceRequest> request_for(const Rule& rule, std::string_view page_url) {
  const auto page = normalize_url(page_url.substr(0, page_url.find('#')));
  const auto groups = page ? rule.path.captures(path_of(*page)) : std::nullopt;
  if (!groups) return std::nullopt;
  if (rule.source == Rule::Source::json) return json_request(rule, *groups);
  return SourceRequest{"GET", *page, "", rule.headers};
}

Headers rule_headers(const Rule& rule) {
  Headers headers = rule.headers;
  if (!rule.body.empty() && header_value(headers, "content-type").empty()) {
    headers.emplace_back("content-type",
                         has_json_body(rule) ? "application/json" : "application/x-www-form-urlencoded");
  }
  return headers;
}

SourceId source_id(const Rule& rule, const SourceRequest& request) {
  return SourceId{fingerprint(
      {{"rule", rule.name}, {"method", request.method}, {"url", request.url}, {"body", request.body}})};
}

std::int64_t rule_hash(const Rule& rule) {
  Fields parts{{"source", std::to_string(static_cast<int>(rule.source))},
               {"url", rule.url},
               {"method", rule.method},
               {"body", rule.body},
               {"xpath", rule.xpath}};
  for (const auto& header : rule.headers) parts["header " + header.first] = "";
  for (const auto& [name, pointer] : rule.fields) parts["field " + name] = pointer;
  for (const auto& [status, value] : rule.statuses) parts[fmt::format("status {}", status)] = value;
  return fingerprint(parts);
}

std::optional<std::string> rule_problem(const Rule& rule) {
  if (rule.name.empty()) return "a rule needs a name";
  for (const auto& [name, pointer] : rule.fields) {
    if (!is_pointer(pointer))
      return fmt::format("field {} must be a JSON Pointer, such as /offers/0/price", name);
  }
  for (const auto& [status, value] : rule.statuses) {
    if (status <= 200 || status == 304 || status > 599)
      return fmt::format("status {} cannot be a value", status);
  }
  if (rule.source == Rule::Source::text) {
    if (!rule.fields.empty()) return "a text rule has no fields; narrow it with xpath";
    if (!rule.xpath.empty() && !text_at("<p>text</p>", rule.xpath)) return "xpath is not valid XPath 1.0";
  } else if (!rule.xpath.empty()) {
    return "only a text rule has an xpath";
  }
  if (rule.source == Rule::Source::json) return request_problem(rule);
  if (!rule.url.empty() || !rule.body.empty() || rule.method != "GET") {
    return "jsonld and text rules read the page itself, so they have no url, method or body";
  }
  return std::nullopt;
}

std::optional<SourceIdentity> rule_source(std::span<const Rule> rules, std::string_view url) {
  const Rule* rule = rule_for(rules, url);
  auto request = rule != nullptr ? request_for(*rule, url) : std::nullopt;
  if (!request) return std::nullopt;
  const SourceId id = source_id(*rule, *request);
  return SourceIdentity{id, SourceKind::rule, std::move(*request), rule->name};
}

std::optional<Reading> read_by_rule(const Rule& rule, const Answer& answer, const Headers& headers) {
  auto fields = extract(rule, answer);
  if (!fields) return std::nullopt;
  // An answer that is gone may be an outage, in which the old snapshot is the best there is.
  const bool has_values = answer.ok() || rule.statuses.contains(answer.status);
  const bool names_fields = !rule.fields.empty() || rule.source == Rule::Source::jsonld;
  return with_validators({std::move(*fields), rule_hash(rule), has_values && names_fields}, headers);
}

}  // namespace prerenderd
