#include "cmd/commands.h"

namespace prerenderd {

int render_command(const std::string&, const std::string&, SettingsOptions) {
  throw std::runtime_error("not built yet");
}

}  // namespace prerenderd
