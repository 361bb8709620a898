#include <cstdlib>

#include "daemon/host/private_cluster.h"

namespace prerenderd {

namespace fs = std::filesystem;

std::optional<fs::path> find_postgres_programs(const std::string& major) {
  // Debian keeps each major version in a folder of its own, off the PATH.
  std::optional<fs::path> best;
  long newest = 0;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator("/usr/lib/postgresql", absent)) {
    const std::string name = entry.path().filename();
    const long version = std::strtol(name.c_str(), nullptr, 10);
    if (version <= newest || (!major.empty() && name != major) || !fs::exists(entry.path() / "bin/initdb"))
      continue;
    newest = version;
    best = entry.path() / "bin";
  }
  if (best) return best;
  const auto initdb = find_program("initdb");
  return initdb ? std::optional(fs::canonical(*initdb).parent_path()) : std::nullopt;
}

}  // namespace prerenderd
