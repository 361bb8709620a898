#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "scheduler/base/ids.h"
#include "scheduler/base/pattern.h"
#include "scheduler/base/time.h"

namespace prerenderd {

struct Route {
  Pattern path;
  std::optional<Duration> interval;
  std::string wait_for;
  std::optional<std::vector<std::string>> keep_params;
  bool exclude = false;
};

// The name of a target.
struct UrlKey {
  std::string url;
  TargetId id{};  // stable_hash(url)
  SiteId site{};

  bool operator==(const UrlKey&) const = default;
};

// Four times what the sitemap protocol allows, and the longest request line that common servers take.
inline constexpr std::size_t kMaxUrlBytes = 8192;

enum class KeyRefusal { malformed, too_long, foreign_origin, excluded };
// A phrase for people, such as "the URL is not on one of site.origins".
std::string_view describe(KeyRefusal refusal);
// The enumerator's name, for labels and JSON.
std::string_view name_of(KeyRefusal refusal);

struct Site {
  std::vector<std::string> origins;  // as origin_of() spells them
  std::vector<Route> routes;
  SiteId id{};
  // Set where this stands for several sites. Each URL is then judged by the routes of its own.
  std::map<std::string, std::shared_ptr<const Site>, std::less<>> parts;

  // The one function from a URL to a target.
  std::variant<UrlKey, KeyRefusal> key(std::string_view url) const;
  // The first route that matches the path of a normalised URL, or null.
  const Route* route(std::string_view url) const;
  // The pages that are likely to behave like this one: its configured route, or else its first folder.
  std::string route_name(std::string_view url) const;

  bool has_origin(std::string_view origin) const;
};

}  // namespace prerenderd
