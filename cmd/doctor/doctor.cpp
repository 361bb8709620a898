#include <fmt/format.h>

#include "cmd/admin_client.h"
#include "cmd/doctor/checks.h"
#include "cmd/output.h"
#include "scheduler/base/text.h"

namespace prerenderd {
namespace {

using enum Finding::Result;

// Prints each finding as it comes, since some take seconds.
class Report {
 public:
  explicit Report(bool json) : json_(json) {}

  // The checks that follow are of this site.
  void begin_site(const std::string& name, bool one_of_several) {
    site_ = name;
    if (!json_ && one_of_several) print(fmt::format("\nSite {}\n", name));
  }

  // False if it failed.
  bool add(const char* check, const Finding& finding) {
    constexpr std::array kNames{"ok", "skipped", "warning", "failed"};
    const char* result = kNames.at(static_cast<std::size_t>(finding.result));
    const std::string detail = finding.detail.empty() ? "it needs the check before it" : finding.detail;
    checks_.push_back({{"check", check}, {"result", result}, {"detail", detail}, {"remedy", finding.remedy}});
    if (!site_.empty()) checks_.back()["site"] = site_;
    healthy_ = healthy_ && finding.result != failed;
    if (!json_) {
      print(fmt::format("{:9}{:15}{}\n", result, check, one_line(detail, 2000)));
      if (!finding.remedy.empty()) print(fmt::format("{:24}{}\n", "", finding.remedy));
    }
    return finding.result != failed;
  }

  int finish() const {
    if (json_) print_json({{"healthy", healthy_}, {"checks", checks_}});
    return healthy_ ? 0 : 1;
  }

 private:
  bool json_;
  bool healthy_ = true;
  std::string site_;
  nlohmann::json checks_ = nlohmann::json::array();
};

Finding check_daemon(const OperatorOptions& options) {
  const AdminClient daemon(options);
  try {
    const nlohmann::json status = daemon.call("GET", "/v1/status");
    if (status["paused"] == true) return {warning, "rendering is paused", "Run `prerenderd resume`."};
    return {ok, fmt::format("version {} answers at {}", plain(status["version"]), daemon.url())};
  } catch (const Exit&) {
    return {skipped, "none answers at " + daemon.url()};
  } catch (const std::runtime_error& error) {
    return {failed, error.what(), "Give this command the daemon's settings, and read the daemon's log."};
  }
}

}  // namespace

int doctor_command(const OperatorOptions& options) {
  Report report(options.json);
  const auto [settings, errors] = load_settings(options.settings);
  for (const std::string& error : errors) {
    report.add("settings", {failed, error, "Correct it. For a file of settings, give --config FILE."});
  }
  if (!errors.empty()) {
    report.finish();
    return kExitUsage;
  }
  if (!options.site.empty() && std::ranges::count(settings.sites, options.site, &config::Settings::name) == 0)
    throw Exit(kExitUsage, "there is no site named " + options.site);
  report.add("settings", {ok, fmt::format("valid, for {}", fmt::join(settings.site.origins, ", "))});
  report.add("state_dir", check_state_dir(settings));
  const Finding daemon = check_daemon(options);
  report.add("daemon", daemon);
  report.add("listeners", daemon.result == skipped ? check_listeners(settings)
                                                   : Finding{skipped, "the daemon holds them"});

  const auto [database, notifications] = check_database(settings);
  report.add("database", database);
  report.add("notifications", notifications);
  report.add("store", check_store(settings));

  const bool has_browser = report.add("browser", check_browser(settings));
  for (const config::Settings& site : settings.sites) {
    if (!options.site.empty() && site.name != options.site) continue;
    report.begin_site(site.name, settings.sites.size() > 1);
    std::string page = site.site.origins.front() + "/";
    report.add("sitemap", check_sitemap(site, page));
    report.add("render", has_browser ? check_render(settings, page) : Finding{skipped});
    if (!site.indexnow_key.empty()) report.add("indexnow", check_indexnow(site));
  }
  return report.finish();
}

}  // namespace prerenderd
