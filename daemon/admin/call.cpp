#include "daemon/admin/call.h"

#include <fmt/format.h>

#include "scheduler/base/text.h"
#include "scheduler/url/url.h"

namespace prerenderd::admin {

using nlohmann::json;

Task<http::Slot> Call::enter(http::Gate gate) const {
  auto slot = co_await services.admission.enter(traffic_class, gate, request);
  if (!slot) throw Refusal(503, "too many calls are waiting; try again");
  co_return std::move(*slot);
}

std::string Call::parameter(std::string_view name) const {
  for (const char separator : {'?', '&'}) {
    const auto at = request.target.find(fmt::format("{}{}=", separator, name));
    if (at == std::string_view::npos) continue;
    const std::string_view value = request.target.substr(at + name.size() + 2);
    // A URL that was pasted in with no escaping runs to the end.
    if (value.starts_with("http://") || value.starts_with("https://")) return std::string(value);
    return percent_decode(value.substr(0, value.find('&')));
  }
  return "";
}

UrlKey Call::key(std::string_view url) const {
  auto key = services.node.settings->site.key(url);
  if (const auto* refusal = std::get_if<KeyRefusal>(&key)) {
    throw Refusal(400, fmt::format("\"{}\": {}", one_line(url, 200), describe(*refusal)));
  }
  return std::move(std::get<UrlKey>(key));
}

const json& member(const json& object, const std::string& name, bool (json::*is)() const noexcept,
                   const json* fallback) {
  const auto found = object.find(name);
  if (found != object.end() && ((*found).*is)()) return *found;
  if (found != object.end() && !found->is_null())
    throw Refusal(400, fmt::format("\"{}\" has the wrong type", name));
  if (fallback == nullptr) throw Refusal(400, fmt::format("\"{}\" is required", name));
  return *fallback;
}

std::string text_member(const json& object, const std::string& name, const char* fallback) {
  const json otherwise = fallback != nullptr ? fallback : "";
  return member(object, name, &json::is_string, fallback != nullptr ? &otherwise : nullptr)
      .get<std::string>();
}

std::int64_t integer_member(const json& object, const std::string& name, std::int64_t least,
                            std::int64_t most, std::optional<std::int64_t> fallback) {
  const json otherwise = fallback.value_or(0);
  const auto value =
      member(object, name, &json::is_number_integer, fallback ? &otherwise : nullptr).get<std::int64_t>();
  if (value < least || value > most)
    throw Refusal(400, fmt::format("\"{}\" must be from {} to {}", name, least, most));
  return value;
}

const json& list_member(const json& object, const std::string& name, std::size_t most) {
  const json& list = member(object, name, &json::is_array);
  if (list.size() > most) throw Refusal(400, fmt::format("\"{}\" may have at most {} items", name, most));
  return list;
}

http::Response json_response(int status, const json& body) {
  return {.status = status,
          .headers = {{"content-type", "application/json"},
                      {"cache-control", "no-store"},
                      {"x-content-type-options", "nosniff"}},
          .body = body.dump(-1, ' ', false, json::error_handler_t::replace) + "\n"};
}

}  // namespace prerenderd::admin
