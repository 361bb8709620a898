#include "scheduler/base/time.h"

#include <fmt/chrono.h>

namespace prerenderd {

std::string rfc3339(WallTime time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t seconds = whole.time_since_epoch().count();
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(seconds), (time - whole).count());
}

}  // namespace prerenderd
