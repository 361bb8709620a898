#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace prerenderd {

// How far the daemon may go in probing an origin.
enum class Reach {
  none,
  metered,  // another party's, at a public address, on a small daily budget
  related,  // under the site's registrable domain, at a public address
  named,    // configured, and so at any address
};

struct Reaches {
  std::vector<std::string> named;
  std::vector<std::string> site;
  bool other_origins = true;

  Reach of(std::string_view origin) const;
};

// Probes a day for a metered origin. Free plans allow some tens of thousands of calls a month.
constexpr std::size_t daily_probes(std::size_t sources) {
  return sources > 100 ? 2 * sources : 200;
}

}  // namespace prerenderd
