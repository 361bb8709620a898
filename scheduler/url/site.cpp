#include "scheduler/url/site.h"

#include <algorithm>
#include <array>

#include "scheduler/base/ascii.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// Only names that advertising and mail tools append. One that a site might use itself, such as `ref`,
// would make different pages share a key.
constexpr auto kTrackingParams = std::to_array<std::string_view>(
    {"gclid",  "gclsrc",    "dclid",  "gbraid", "wbraid",  "gad_source", "gad_campaignid", "srsltid",
     "_ga",    "_gl",       "fbclid", "igshid", "msclkid", "yclid",      "ysclid",         "twclid",
     "ttclid", "li_fat_id", "mc_cid", "mc_eid", "_hsenc",  "_hsmi",      "mkt_tok"});

bool keeps(const Route* route, std::string_view name) {
  if (route && route->keep_params) {
    return std::ranges::find(*route->keep_params, percent_decode(name)) != route->keep_params->end();
  }
  return !ascii::starts_with_letters(name, "utm_") &&
         std::ranges::find(kTrackingParams, name) == kTrackingParams.end();
}

// What stays keeps its order, which a page may depend on.
void drop_params(std::string& url, const Route* route) {
  const std::size_t start = url.find('?');
  if (start == std::string::npos) return;
  const std::size_t end = std::min(url.find('#'), url.size());
  if (end < start) return;

  std::string kept;
  for (std::size_t at = start; at < end;) {
    const std::size_t next = std::min(url.find('&', at + 1), end);
    const std::string_view param = std::string_view(url).substr(at + 1, next - at - 1);
    if (keeps(route, param.substr(0, param.find('=')))) kept.append(kept.empty() ? "?" : "&").append(param);
    at = next;
  }
  if (kept.size() == end - start) return;
  url.replace(start, end - start, kept == "?" ? "" : kept);
}

}  // namespace

std::string_view describe(KeyRefusal refusal) {
  constexpr std::array kPhrases{"not an absolute http or https URL", "the URL is longer than 8192 bytes",
                                "the URL is not on one of site.origins", "a route excludes the URL"};
  return kPhrases.at(static_cast<std::size_t>(refusal));
}

std::string_view name_of(KeyRefusal refusal) {
  constexpr std::array kNames{"malformed", "too_long", "foreign_origin", "excluded"};
  return kNames.at(static_cast<std::size_t>(refusal));
}

std::variant<UrlKey, KeyRefusal> Site::key(std::string_view url) const {
  if (url.size() > kMaxUrlBytes) return KeyRefusal::too_long;
  std::optional<std::string> normal = normalize_url(url);
  if (!normal) return KeyRefusal::malformed;
  if (!has_origin(origin_of(*normal))) return KeyRefusal::foreign_origin;
  const Route* const matched = route(*normal);
  if (matched && matched->exclude) return KeyRefusal::excluded;
  drop_params(*normal, matched);
  if (normal->size() > kMaxUrlBytes) return KeyRefusal::too_long;
  const TargetId target{stable_hash(*normal)};
  const auto part = parts.find(origin_of(*normal));
  return UrlKey{std::move(*normal), target, part == parts.end() ? id : part->second->id};
}

const Route* Site::route(std::string_view url) const {
  if (const auto part = parts.find(origin_of(url)); part != parts.end()) return part->second->route(url);
  if (routes.empty()) return nullptr;
  const std::string_view path = path_of(url);
  const auto found = std::ranges::find_if(routes, [&](const Route& each) { return each.path.matches(path); });
  return found == routes.end() ? nullptr : &*found;
}

std::string Site::route_name(std::string_view url) const {
  if (const Route* configured = route(url)) {
    // Two sites may have the same route.
    const auto part = parts.find(origin_of(url));
    const Site& own = part == parts.end() ? *this : *part->second;
    return (own.id == SiteId{} ? "" : own.origins.front() + " ") + configured->path.expression();
  }
  const std::string_view path = path_of(url);
  const auto folder_end = path.find('/', 1);
  return std::string(origin_of(url))
      .append(folder_end == std::string_view::npos ? "/" : path.substr(0, folder_end + 1));
}

bool Site::has_origin(std::string_view origin) const {
  return parts.empty() ? std::ranges::find(origins, origin) != origins.end() : parts.contains(origin);
}

}  // namespace prerenderd
