#include "daemon/serve/recache.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace prerenderd::serve {
namespace {

using nlohmann::json;

constexpr std::size_t kMostUrls = 1000;

struct Parsed {
  std::optional<Refusal> refusal;
  std::string error;
  std::vector<UrlKey> keys;
};

Parsed parse(const http::Request& request, const config::Settings& settings) {
  json body = json::parse(request.body, nullptr, false);
  if (!body.is_object()) return {.error = "the body is not a JSON object"};
  const json& token = body["prerenderToken"];
  const std::string_view given =
      token.is_string() ? token.get_ref<const std::string&>() : request.header("x-prerender-token");
  if (const auto refusal = check_token(settings, given)) return {.refusal = refusal};

  json& urls = body["urls"];
  if (!urls.is_null() && !urls.is_array()) return {.error = "urls is not an array"};
  if (json& url = body["url"]; !url.is_null()) urls.push_back(std::move(url));
  if (urls.empty() || urls.size() > kMostUrls)
    return {.error = fmt::format("give url, or 1 to {} urls", kMostUrls)};

  Parsed parsed;
  for (const json& url : urls) {
    if (!url.is_string()) return {.error = fmt::format("URL {} is not a string", parsed.keys.size() + 1)};
    auto key = settings.site.key(url.get_ref<const std::string&>());
    if (const auto* refusal = std::get_if<KeyRefusal>(&key)) {
      return {.error = fmt::format("URL {}: {}", parsed.keys.size() + 1, describe(*refusal))};
    }
    parsed.keys.push_back(std::get<UrlKey>(std::move(key)));
  }
  return parsed;
}

http::Response json_response(int status, const json& body) {
  return {status, {{"content-type", "application/json"}, {"cache-control", "no-store"}}, body.dump() + '\n'};
}

}  // namespace

Task<http::Response> recache(Node& node, http::Admission& admission, Refresher& refresher, Refusals& refusals,
                             const http::Request& request) {
  const auto slot = co_await admission.enter(http::TrafficClass::operator_, http::Gate::misses, request);
  if (!slot) co_return http::shed_response();
  Parsed parsed =
      co_await node.cpu.run([&request, settings = node.settings] { return parse(request, *settings); });
  if (parsed.refusal) co_return refusals.refuse(*parsed.refusal, false);
  if (!parsed.error.empty())
    co_return json_response(400, {{"error", parsed.error + "; nothing was refreshed"}});

  const std::size_t count = parsed.keys.size();
  if (co_await refresher.refresh(std::move(parsed.keys))) co_return json_response(200, {{"accepted", count}});
  http::Response response = json_response(503, {{"error", "the database did not take the refresh in time"}});
  response.headers.emplace_back("retry-after", "5");
  co_return response;
}

}  // namespace prerenderd::serve
