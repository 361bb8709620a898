#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/settings.h"

// Each command returns the exit status. What one throws is printed, and the status is 1.
namespace prerenderd {

// Where settings come from, besides the environment.
struct SettingsOptions {
  std::string site_url;
  std::string config_file;
  std::vector<std::string> overrides;
};

// Prints every error and gives nothing if there is one; the exit status is then 2.
std::optional<config::Settings> load_or_report(const SettingsOptions& options);

int run_command(const SettingsOptions& options);
int check_config_command(const SettingsOptions& options);
int sitemap_command(const std::string& file_or_url, const std::string& base);
int render_command(const std::string& url, const std::string& device, SettingsOptions options);

}  // namespace prerenderd
