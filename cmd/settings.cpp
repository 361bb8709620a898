#include <fmt/format.h>

#include "cmd/commands.h"

namespace prerenderd {

config::Loaded load_settings(const SettingsOptions& options) {
  return config::load({options.config_file, config::process_environment(), options.site_url,
                       options.overrides, options.needs_site});
}

std::optional<config::Settings> load_or_report(const SettingsOptions& options) {
  config::Loaded loaded = load_settings(options);
  for (const std::string& error : loaded.errors) fmt::print(stderr, "{}\n", error);
  return loaded.errors.empty() ? std::optional(std::move(loaded.settings)) : std::nullopt;
}

}  // namespace prerenderd
