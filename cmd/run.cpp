#include "cmd/commands.h"
#include "daemon/daemon.h"

namespace prerenderd {

int run_command(const SettingsOptions& options) {
  auto settings = load_or_report(options);
  if (!settings) return kExitUsage;
  return run_daemon(std::move(*settings), [&] { return load_settings(options); });
}

}  // namespace prerenderd
