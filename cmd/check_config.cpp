#include <fmt/format.h>

#include "cmd/commands.h"

namespace prerenderd {

int check_config_command(const SettingsOptions& options) {
  if (!load_or_report(options)) return kExitUsage;
  fmt::print("The settings are valid.\n");
  return 0;
}

}  // namespace prerenderd
