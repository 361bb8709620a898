#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "config/load.h"

// Each command returns the exit status. What one throws is printed, and the status is 1.
namespace prerenderd {

// Wrong arguments or settings.
inline constexpr int kExitUsage = 2;
// An operator command found no daemon.
inline constexpr int kExitNoDaemon = 3;

// Ends a command with a message and an exit status other than 1.
struct Exit : std::runtime_error {
  Exit(int code, const std::string& what) : std::runtime_error(what), status(code) {}
  int status;
};

// Where settings come from, besides the environment.
struct SettingsOptions {
  std::string site_url;
  std::string config_file;
  std::vector<std::string> overrides;
  bool needs_site = true;
};

struct OperatorOptions {
  SettingsOptions settings;
  std::string admin_url;  // admin.listen, if empty
  std::string site;       // all, if empty
  bool json = false;
};

// The parameters of an admin call. Empty ones are left out.
using Query = std::map<std::string, std::string>;

config::Loaded load_settings(const SettingsOptions& options);
// Prints every error, and gives nothing if there is one.
std::optional<config::Settings> load_or_report(const SettingsOptions& options);

int run_command(const SettingsOptions& options);
int check_config_command(const SettingsOptions& options);
int sitemap_command(const std::string& file_or_url, const std::string& base);
int render_command(const std::string& url, const std::string& device, SettingsOptions options);
// Prints the files, or writes them into `folder` if that is given.
int proxy_config_command(const std::string& proxy, const std::string& folder, SettingsOptions options);

int status_command(const OperatorOptions& options, bool watch);
int explain_command(const OperatorOptions& options, const std::string& url);
int refresh_command(const OperatorOptions& options, const std::vector<std::string>& urls);
int accept_command(const OperatorOptions& options, const std::string& prefix);
int invalidate_command(const OperatorOptions& options, const std::string& prefix, bool withhold);
int undo_invalidation_command(const OperatorOptions& options, std::int64_t id);
int pause_command(const OperatorOptions& options, bool paused);
// A `limit` of 0 is none.
int pages_command(const OperatorOptions& options, const Query& filter, std::size_t limit);
int crawls_command(const OperatorOptions& options, const std::string& url, const std::string& crawler,
                   std::size_t limit);
// `fail_on` is "warning", "error" or "never".
int audit_command(const OperatorOptions& options, const std::string& fail_on);
int remove_command(const OperatorOptions& options, const std::string& url, bool prefix);
int undo_removal_command(const OperatorOptions& options, std::int64_t id);
int export_command(const OperatorOptions& options, const std::string& folder, bool markdown);
int doctor_command(const OperatorOptions& options);

}  // namespace prerenderd
