#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "scheduler/ids.h"
#include "scheduler/pattern.h"
#include "scheduler/time.h"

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

  bool operator==(const UrlKey&) const = default;
};

enum class KeyRefusal { malformed, too_long, foreign_origin, excluded };
std::string_view describe(KeyRefusal refusal);

struct Site {
  std::vector<std::string> origins;  // as origin_of() spells them
  std::vector<Route> routes;

  // The one function from a URL to a target.
  std::variant<UrlKey, KeyRefusal> key(std::string_view url) const;
  // The first route that matches the path of a normalised URL, or null.
  const Route* route(std::string_view url) const;
  bool has_origin(std::string_view origin) const;
};

}  // namespace prerenderd
