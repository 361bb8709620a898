#include "scheduler/render/asset_cache.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <sstream>

#include "scheduler/base/headers.h"
#include "scheduler/base/pattern.h"
#include "scheduler/render/directives.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

constexpr Duration kLongestFresh = 1h;
constexpr std::size_t kEntryOverhead = 512;

// The members of a comma-separated header, each with what follows its '='.
std::map<std::string, std::string> members(const Headers& headers, std::string_view name) {
  std::map<std::string, std::string> found;
  for (const auto& [key, value] : headers) {
    if (key != name) continue;
    auto text = lower_case(value);
    std::ranges::replace(text, ',', ' ');
    std::istringstream words(text);
    for (std::string word; words >> word;) {
      const auto equals = word.find('=');
      found.emplace(word.substr(0, equals), equals == std::string::npos ? "" : word.substr(equals + 1));
    }
  }
  return found;
}

Duration seconds_in(std::string_view text) {
  std::uint32_t count = 0;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return std::chrono::seconds(count);
}

// Bundlers put a hash of the content in the name: main.3f2a9c1b.js, index-BxT4k_9a.js. A word with a
// number at its end, such as bootstrap5, is not one.
bool is_fingerprinted(std::string_view url) {
  static const Pattern kLastWord(R"([/.\-_~=]([A-Za-z0-9_]{8,})(?:\.chunk|\.min)?(?:\.m?js|\.css)?$)");
  static const Pattern kMixed("[0-9][A-Za-z]|[A-Z].*[A-Z].*[A-Z]");
  const auto word = kLastWord.captures(path_and_query_of(url));
  return word && kMixed.matches(word->at(1));
}

}  // namespace

bool is_unversioned(std::string_view url, const Headers& response) {
  return url.find('?') == std::string_view::npos && !is_fingerprinted(url) &&
         !members(response, "cache-control").contains("immutable");
}

std::optional<Reuse> reuse_of(std::string_view url, bool own, const Headers& response) {
  const auto type = media_type(response);
  if (type != "text/css" && !type.ends_with("javascript")) return std::nullopt;
  auto control = members(response, "cache-control");
  if (control.contains("no-store") || control.contains("private")) return std::nullopt;
  if (!header_value(response, "set-cookie").empty()) return std::nullopt;
  for (const auto& [name, unused] : members(response, "vary")) {
    if (name != "accept-encoding" && name != "origin" && name != "user-agent") return std::nullopt;
  }

  Reuse reuse;
  const auto modified = header_value(response, "last-modified");
  if (const auto tag = header_value(response, "etag"); !tag.empty()) {
    reuse.conditions.emplace_back("if-none-match", tag);
  } else if (!modified.empty() && modified != header_value(response, "date")) {
    // A file sent in the second it was written could be written again under the same date.
    reuse.conditions.emplace_back("if-modified-since", modified);
  }

  // A deploy replaces the site's app.js whatever its max-age says, so that is trusted only where a new
  // content gets a new name.
  const bool settled = !own || control.contains("immutable") || is_fingerprinted(url);
  if (settled && !control.contains("no-cache")) {
    const auto lifetime = seconds_in(control[control.contains("s-maxage") ? "s-maxage" : "max-age"]);
    reuse.fresh_for =
        std::clamp(lifetime - seconds_in(header_value(response, "age")), Duration(), kLongestFresh);
  }
  if (reuse.fresh_for == Duration() && reuse.conditions.empty()) return std::nullopt;
  return reuse;
}

Headers with_lifetime(Headers response, Duration fresh_for) {
  static const std::set<std::string_view> kAboutCaching{"age",     "cache-control", "date",   "etag",
                                                        "expires", "last-modified", "pragma", "vary"};
  std::erase_if(response, [](const auto& header) { return kAboutCaching.contains(header.first); });
  const auto seconds = std::chrono::floor<std::chrono::seconds>(fresh_for).count();
  response.emplace_back("cache-control", seconds > 0 ? "max-age=" + std::to_string(seconds) : "no-store");
  return response;
}

AssetCache::Found AssetCache::find(const std::string& key, Instant now) {
  const Entry* entry = entries_.use(key);
  if (entry == nullptr) return {};
  const auto age = std::chrono::ceil<Duration>(now - entry->asked);
  return {.asset = entry->asset, .fresh_for = std::max(entry->asset->reuse.fresh_for - age, Duration())};
}

void AssetCache::put(const std::string& key, std::shared_ptr<const Asset> asset, Instant asked) {
  const std::size_t bytes = asset->body.size() + 2 * key.size() + kEntryOverhead;
  entries_.put(key, {.asset = std::move(asset), .asked = asked}, bytes);
}

}  // namespace prerenderd
