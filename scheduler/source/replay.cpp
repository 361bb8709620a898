#include "scheduler/source/replay.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/base/headers.h"
#include "scheduler/base/text.h"
#include "scheduler/source/fields.h"
#include "scheduler/source/json_values.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

using nlohmann::json;
using Safety = Replay::Safety;

constexpr auto npos = std::string_view::npos;
constexpr std::size_t kMaxHeaderBytes = 8UL << 10;

std::vector<std::string_view> split(std::string_view text, char mark) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; at <= text.size(); at += parts.back().size() + 1)
    parts.push_back(text.substr(at, text.find(mark, at) - at));
  return parts;
}

bool is_mutation(std::string_view text) {
  static const Pattern kWrites(R"((?s)\b(mutation|subscription)\b.*\{)");
  return kWrites.matches(text);
}

// Apollo and PostgREST let no GET write, but other servers do, so such a name is not tried as a GET.
bool sounds_like_write(std::string_view operation) {
  static const Pattern kWrites(
      "(?i:mutation)|^(?i:add|create|update|delete|remove|set|save|send|submit|track|log|record|register|"
      "mark|"
      "increment|insert|upsert|start|sign|login|logout)([A-Z_-]|$)");
  return kWrites.matches(operation);
}

bool holds_credential(const json& value) {
  if (!value.is_structured()) return false;
  for (const auto& item : value.items()) {
    if ((item.value().is_string() && names_credential(item.key())) || holds_credential(item.value()))
      return true;
  }
  return false;
}

// Takes one request apart. Each step can only find reasons not to repeat it.
class Parts {
 public:
  explicit Parts(const SeenRequest& seen) : seen_(seen) { replay_.request.method = seen.method; }

  std::optional<Replay> read(std::span<const Pattern> reads) && {
    const auto url = normalize_url(seen_.url.substr(0, seen_.url.find('#')));
    if (!url) return std::nullopt;
    for (const auto& [name, value] : seen_.request_headers) read_header(name, value);
    read_url(*url);
    if (seen_.method == "GET" || seen_.method == "HEAD") replay_.safety = Safety::reads;
    if (seen_.method == "POST") read_post(*url, reads);
    if (!replay_.parameters.empty())
      replay_.request.url += fmt::format("?{}", fmt::join(replay_.parameters, "&"));
    if (unsafe_ || replay_.request.url.size() > kMaxReplayUrlBytes) replay_.safety = Safety::unknown;
    std::ranges::sort(replay_.request.headers);
    name_credentials();
    return std::move(replay_);
  }

 private:
  void read_header(const std::string& name, const std::string& value) {
    if (name.starts_with("x-http-method") || name.starts_with("x-method")) unsafe_ = true;
    const HeaderRole role = role_of_header(name, value);
    if (role == HeaderRole::browser) return;
    if (value.size() > kMaxHeaderBytes || valid_text(value) != value) unsafe_ = true;
    if (name == "cookie") return read_cookies(value);
    (role == HeaderRole::credential ? credentials_.headers : replay_.request.headers)
        .emplace_back(name, value);
  }

  // A cookie such as `lang=de` chooses the content, and so is part of what is asked.
  void read_cookies(std::string_view header) {
    static const Pattern kChoice(R"(^[^=]+=[A-Za-z][A-Za-z_-]{0,7}$)");
    std::array<std::vector<std::string_view>, 2> sides;
    for (std::string_view cookie : split(header, ';')) {
      cookie = ascii::trim(cookie);
      const bool choice = kChoice.matches(cookie) && !names_credential(cookie.substr(0, cookie.find('=')));
      sides.at(choice ? 0 : 1).push_back(cookie);
    }
    if (!sides[0].empty())
      replay_.request.headers.emplace_back("cookie", fmt::to_string(fmt::join(sides[0], "; ")));
    if (!sides[1].empty())
      credentials_.headers.emplace_back("cookie", fmt::to_string(fmt::join(sides[1], "; ")));
  }

  void read_url(std::string_view url) {
    const std::size_t query = url.find('?');
    // An address is shown to operators, and a credential cannot be taken out of its path.
    const bool secret = shows_credential(path_of(url));
    replay_.request.url = secret ? std::string(origin_of(url)) + "/" : std::string(url.substr(0, query));
    unsafe_ = unsafe_ || secret;
    if (query == npos) return;
    for (const std::string_view parameter : split(url.substr(query + 1), '&')) read_parameter(parameter);
  }

  void read_parameter(std::string_view parameter) {
    static const Pattern kSigns("(?i)^(sig|signature|hmac|x-(amz|goog)-signature)$");
    const std::size_t equals = std::min(parameter.find('='), parameter.size());
    const std::string name = percent_decode(parameter.substr(0, equals));
    std::string value(parameter.substr(std::min(equals + 1, parameter.size())));
    std::ranges::replace(value, '+', ' ');
    value = percent_decode(value);
    const auto query = name == "query" ? graphql_query_name(value) : std::nullopt;
    if (name == "_method" || name == "scroll" || (!query && is_mutation(value))) unsafe_ = true;
    const auto structured = parse_json(value);
    if (names_credential(name) || shows_credential(value) || shows_credential(name) ||
        (structured && holds_credential(*structured))) {
      // A credential within JSON cannot be told from the rest, which says what is asked.
      if (structured && structured->is_structured()) unsafe_ = true;
      if (kSigns.matches(name)) signed_ = true;
      credentials_.parameters.emplace_back(parameter);
      return;
    }
    // Storyblok's cache version pins an answer for ever. Without it, the API redirects to the newest.
    if (name == "cv" && replay_.request.url.find("/cdn/") != npos) return;
    if (name == "operationName") replay_.operation = value;
    if (query && replay_.operation.empty()) replay_.operation = *query;
    replay_.parameters.emplace_back(parameter);
  }

  void read_post(std::string_view url, std::span<const Pattern> reads) {
    // Algolia, Elasticsearch, Meilisearch and Typesense.
    static const Pattern kSearch(
        R"(/1/indexes/([^/]+/(query|browse|facets/[^/]+/query)|(\*|%2A)/(queries|objects|recommendations))$|)"
        R"(/_(m?search|count|mget)(/template)?$|/indexes/[^/]+/(facet-)?search$|/multi[-_]search$)");
    static const Pattern kFunction("/rpc/[^/]+$");
    const std::string& body = seen_.request_body;
    if (body.size() > kMaxReplayBodyBytes || valid_text(body) != body) return;
    const auto calls = parse_json(body);
    replay_.request.body = body;
    if (calls && read_graphql(*calls)) return;
    if (const auto name = graphql_query_name(body);
        name && header_value(seen_.request_headers, "content-type").starts_with("application/graphql")) {
      replay_.operation = *name;
      replay_.safety = Safety::reads;
    } else if (kSearch.matches(path_of(url)) ||
               std::ranges::any_of(reads, [&](const Pattern& read) { return read.matches(url); })) {
      replay_.safety = Safety::reads;
    } else if (calls && calls->is_object()) {
      if (!replay_.aliases.empty()) return read_persisted(*calls);
      if (kFunction.matches(path_of(url))) read_rpc(last_segment_of(url), *calls);
    }
  }

  // True if the body holds the text of GraphQL operations, which then decides.
  bool read_graphql(const json& calls) {
    bool queries = !calls.empty();
    std::string operations;
    for (const json& call : calls.is_array() ? calls : json::array({calls})) {
      if (!call.is_object()) return false;
      const auto text_at = [&](const char* pointer) {
        const json::json_pointer at(pointer);
        return call.contains(at) && call[at].is_string() ? call[at].get<std::string>() : "";
      };
      const std::string text = text_at("/query");
      const auto name = graphql_query_name(text);
      const bool writes = !name && is_mutation(text);
      const std::string hash = text_at("/extensions/persistedQuery/sha256Hash") + text_at("/documentId");
      for (std::string alias : {hash, text_at("/operationName")}) {
        if (!alias.empty() && (writes || !hash.empty())) replay_.aliases.push_back(std::move(alias));
      }
      replay_.mutation = replay_.mutation || writes;
      // A body with other members might be anything.
      const std::size_t known = call.count("query") + call.count("variables") + call.count("operationName") +
                                call.count("extensions");
      queries = queries && name && known == call.size();
      if (name || writes || !hash.empty())
        append_value(operations,
                     name.value_or(replay_.aliases.empty() ? "mutation" : replay_.aliases.back()));
    }
    if (!operations.empty()) replay_.operation = operations;
    if (!queries) return replay_.mutation;
    // What was checked is what is sent: a repeated member could otherwise hide a mutation.
    replay_.request.body = calls.dump();
    replay_.safety = Safety::reads;
    return true;
  }

  void read_persisted(const json& call) {
    if (call.contains("query") || sounds_like_write(replay_.operation)) return;
    ask_by_get(call, [](const json& value) { return value.dump(); });
  }

  void read_rpc(std::string_view function, const json& arguments) {
    replay_.operation = function;
    if (sounds_like_write(function)) return;
    for (auto& header : replay_.request.headers) {
      if (header.first == "content-profile") header.first = "accept-profile";
    }
    ask_by_get(arguments, [](const json& value) {
      const std::string text = value.dump();
      return value.is_array() ? "{" + text.substr(1, text.size() - 2) + "}" : text;
    });
  }

  void ask_by_get(const json& members, std::string (*spell)(const json&)) {
    for (const auto& [name, value] : members.items()) {
      if (value.is_null()) continue;
      read_parameter(percent_encode(name) + "=" +
                     percent_encode(value.is_string() ? value.get<std::string>() : spell(value)));
    }
    replay_.request.method = "GET";
    replay_.request.body.clear();
    replay_.safety = Safety::reads_as_get;
  }

  void name_credentials() {
    if (credentials_.headers.empty() && credentials_.parameters.empty()) return;
    std::ranges::sort(credentials_.headers);
    // A signature is good for one address alone.
    std::string names(signed_ ? replay_.request.url : origin_of(replay_.request.url));
    // Services that many customers share give each of them a key.
    static const Pattern kCustomer("/(spaces|projects|apps|tenants)/[^/]+");
    names += kCustomer.find(path_of(replay_.request.url)).value_or("");
    for (const auto& [name, value] : credentials_.headers) {
      names += "\n" + name;
      if (name != "cookie") continue;
      std::set<std::string_view> cookies;
      for (const std::string_view cookie : split(value, ';'))
        cookies.insert(ascii::trim(cookie.substr(0, cookie.find('='))));
      names += fmt::format(" {}", fmt::join(cookies, " "));
    }
    for (const std::string& parameter : credentials_.parameters)
      names += "\n?" + parameter.substr(0, parameter.find('='));
    credentials_.id = CredentialsId{stable_hash(names)};
    replay_.credentials = std::move(credentials_);
  }

  const SeenRequest& seen_;
  Replay replay_;
  Credentials credentials_;
  bool unsafe_ = false;
  bool signed_ = false;
};

}  // namespace

HeaderRole role_of_header(std::string_view name, std::string_view value) {
  static const Pattern kFromBrowser(
      "^(:.*|sec-.*|if-.*|host|connection|content-length|user-agent|accept-encoding|cache-control|pragma|"
      "priority|dnt|upgrade-insecure-requests|x-prerender)$");
  static const Pattern kPerRequest(
      "trace|baggage|newrelic|datadog|(request|correlation)-?id|nonce|timestamp");
  static const Pattern kLikeKey(R"(^[\w.+/=-]{20,}$)");
  if (kFromBrowser.matches(name)) return HeaderRole::browser;
  const bool key = name != "content-type" && name != "accept" && kLikeKey.matches(value) &&
                   std::ranges::any_of(value, ascii::is_digit);
  return key || names_credential(name) || kPerRequest.matches(name) ? HeaderRole::credential
                                                                    : HeaderRole::question;
}

std::optional<Replay> replay_of(const SeenRequest& seen, std::span<const Pattern> reads) {
  return Parts(seen).read(reads);
}

}  // namespace prerenderd
