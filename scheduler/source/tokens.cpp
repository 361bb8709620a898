#include "scheduler/source/tokens.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/base/headers.h"
#include "scheduler/base/pattern.h"
#include "scheduler/source/json_values.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// A shorter value may stand in an answer by chance.
constexpr std::size_t kLeastTokenBytes = 8;

bool holds_one(std::string_view text, const std::set<std::string>& tokens) {
  return std::ranges::any_of(tokens,
                             [&](const std::string& token) { return text.find(token) != std::string::npos; });
}

bool sets_one(const SeenRequest& seen, const std::set<std::string>& tokens) {
  return holds_one(header_value(seen.response_headers, "set-cookie"), tokens);
}

// Whether the members of an answer only describe a credential. With one in the body, that may include whose
// it is. Beside a cookie, which a load balancer sets with any answer, the body must be a bare receipt.
bool is_about_token(const nlohmann::json& answer, bool in_body) {
  static const Pattern kAboutToken(
      "(?i)token|jwt|key|expir|type|scope|ttl|issued|created|session|user|guest|anonym|^(id|ok|status|"
      "success)$");
  static const Pattern kReceipt(
      R"((?i)^((ok|status|success)=(true|"ok"|"success")|.*(expir|ttl|csrf|xsrf).*=.*)$)");
  const auto lists_records = [](const nlohmann::json& value) {
    return value.is_array() && std::ranges::any_of(value, &nlohmann::json::is_structured);
  };
  const nlohmann::json* members = &answer;
  while (members->size() == 1 && members->front().is_object()) members = &members->front();
  for (const auto& member : members->items()) {
    if (in_body
            ? !kAboutToken.matches(member.key()) || lists_records(member.value())
            : member.value().is_structured() || !kReceipt.matches(member.key() + "=" + member.value().dump()))
      return false;
  }
  return true;
}

// Those that stay the same from one request to the next, unlike cookies and ids for tracing.
Credentials keys_in(Credentials credentials) {
  std::erase_if(credentials.headers, [](const auto& header) { return !names_credential(header.first); });
  return credentials;
}

bool was_handed_out(const Credentials& keys, std::span<const SeenRequest> answers) {
  std::set<std::string> tokens;
  add_tokens(keys, tokens);
  return std::ranges::any_of(answers, [&](const SeenRequest& seen) {
    return !seen.script && (holds_one(seen.response_body, tokens) || sets_one(seen, tokens));
  });
}

}  // namespace

void add_tokens(const Credentials& credentials, std::set<std::string>& tokens) {
  static const Pattern kToken(R"([\w.~+/-]{8,}=*(;|$))");
  std::vector<std::string> values = credentials.parameters;
  for (const auto& header : credentials.headers) values.push_back(header.second);
  for (const std::string& value : values) {
    const std::string plain = percent_decode(value);
    for (std::string_view rest = plain; const auto token = kToken.find(rest);
         rest.remove_prefix(token->data() + token->size() - rest.data())) {
      tokens.emplace(token->substr(0, std::max(kLeastTokenBytes, token->find_last_not_of("=;") + 1)));
    }
  }
}

bool only_supplies(const SeenRequest& seen, const std::set<std::string>& tokens) {
  if (seen.document || seen.script) return false;
  const std::string& body = seen.response_body;
  const bool in_body = holds_one(body, tokens);
  if (!in_body && !sets_one(seen, tokens)) return false;
  const auto answer = parse_json(body);
  if (answer && answer->is_object()) return is_about_token(*answer, in_body);
  if (answer && answer->is_array()) return in_body && answer->size() == 1 && is_about_token(*answer, true);
  return in_body ? body.find(' ') == std::string::npos : body.empty() || ascii::same_letters(body, "ok");
}

void tell_keys_apart(std::span<SourceIdentity* const> sources, std::span<const SeenRequest> answers) {
  // For each set, the credentials that were sent, by the id that their values would give them.
  std::map<CredentialsId, std::map<CredentialsId, std::vector<Credentials*>>> sets;
  std::set<SourceId> known;
  for (SourceIdentity* source : sources) {
    // Each device may have been given its own token for one source, and the first is kept.
    if (!source->credentials || !known.insert(source->id).second) continue;
    const auto [set, headers, parameters] = keys_in(*source->credentials);
    if (headers.empty() && parameters.empty()) continue;
    const CredentialsId own{
        stable_hash(fmt::format("{} {} {}", static_cast<std::int64_t>(set), headers, parameters))};
    sets[set][own].push_back(&*source->credentials);
  }
  for (const auto& [set, by_value] : sets) {
    for (const auto& [own, sent] : by_value) {
      if (by_value.size() == 1 && was_handed_out(keys_in(*sent[0]), answers)) continue;
      for (Credentials* credentials : sent) credentials->id = own;
    }
  }
}

}  // namespace prerenderd
