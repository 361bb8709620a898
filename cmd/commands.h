#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/load.h"

// Each command returns the exit status. What one throws is printed, and the status is 1.
namespace prerenderd {

// Wrong arguments or settings.
inline constexpr int kExitUsage = 2;

// Where settings come from, besides the environment.
struct SettingsOptions {
  std::string site_url;
  std::string config_file;
  std::vector<std::string> overrides;
  bool needs_site = true;
};

config::Loaded load_settings(const SettingsOptions& options);
// Prints every error, and gives nothing if there is one.
std::optional<config::Settings> load_or_report(const SettingsOptions& options);

int run_command(const SettingsOptions& options);
int check_config_command(const SettingsOptions& options);
int sitemap_command(const std::string& file_or_url, const std::string& base);
int render_command(const std::string& url, const std::string& device, SettingsOptions options);

}  // namespace prerenderd
