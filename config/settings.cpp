#include "config/settings.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "config/table.h"
#include "scheduler/url/url.h"

namespace prerenderd::config {
namespace {

std::string default_state_dir() {
  const auto variable = [](const char* name) {
    return std::string(getenv(name) != nullptr ? getenv(name) : "");
  };
  if (auto given = variable("STATE_DIRECTORY"); !given.empty()) return given;
  if (auto given = variable("XDG_STATE_HOME"); !given.empty()) return given + "/prerenderd";
  // The private cluster runs as another user, who cannot enter root's home.
  if (geteuid() == 0 || variable("HOME").empty()) return "/var/lib/prerenderd";
  return variable("HOME") + "/.local/state/prerenderd";
}

// In cores. Version 2 of cgroups has both numbers in one file, and version 1 in two.
double quota_of(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

}  // namespace

double usable_cores(const std::filesystem::path& membership, const std::filesystem::path& cgroups) {
  cpu_set_t allowed;
  double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : static_cast<int>(std::thread::hardware_concurrency());
  const Pattern entry("^[0-9]+:(|(?:[^:]*,)?cpu(?:,[^:]*)?):/(.*)$");
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    const auto parts = entry.captures(line);
    if (!parts) continue;
    auto group = parts->at(1).empty() ? cgroups : cgroups / "cpu";
    cores = std::min(cores, quota_of(group));
    for (const auto& name : std::filesystem::path(parts->at(2)))
      cores = std::min(cores, quota_of(group /= name));
  }
  return cores;
}

Settings default_settings() {
  Settings settings;
  for (const Entry& entry : table()) {
    if (!entry.fallback.empty()) entry.kind.assign(settings, Value{.text = entry.fallback});
  }
  settings.state_dir = default_state_dir();
  settings.render.concurrency = std::clamp(static_cast<int>(std::ceil(4 * usable_cores())), 2, 16);
  return settings;
}

std::string Listen::url() const {
  return "http://" + Endpoint{address}.text() + std::to_string(port);
}

std::string Endpoint::text() const {
  if (host.empty()) return "";
  return (host.find(':') != std::string::npos ? "[" + host + "]:" : host + ":") +
         (port == 0 ? "" : std::to_string(port));
}

const Settings* Settings::site_of(std::string_view url) const {
  if (site.parts.empty()) return site.has_origin(origin_of(url)) ? this : nullptr;
  const auto part = site.parts.find(origin_of(url));
  return part == site.parts.end() ? nullptr : &*std::ranges::find(sites, part->second->id, &Settings::id);
}

const Settings& Settings::site_for(std::string_view url) const {
  const Settings* found = site_of(url);
  return found != nullptr ? *found : *this;
}

std::vector<SiteId> Settings::site_ids() const {
  std::vector<SiteId> ids(sites.size());
  std::ranges::transform(sites, ids.begin(), &Settings::id);
  return ids;
}

std::optional<ObjectStore> Settings::object_store() const {
  if (snapshots.store.empty()) return std::nullopt;
  const std::string endpoint =
      snapshots.endpoint.empty() ? "https://s3." + snapshots.region + ".amazonaws.com" : snapshots.endpoint;
  return ObjectStore{snapshots.store, endpoint.substr(0, endpoint.find_last_not_of('/') + 1),
                     snapshots.region};
}

bool Settings::has_role(Role role) const {
  return std::ranges::find(roles, role) != roles.end();
}

Duration Settings::interval_for(std::string_view url) const {
  const Route* route = site.route(url);
  return route != nullptr ? route->interval.value_or(render.interval) : render.interval;
}

std::vector<std::string> Settings::probed_origins() const {
  std::vector<std::string> all = site.origins;
  all.insert(all.end(), api_origins.begin(), api_origins.end());
  for (const Rule& rule : probe.rules) {
    if (const auto url = normalize_url(rule.url)) all.emplace_back(origin_of(*url));
  }
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

std::set<std::string> Settings::sitemap_origins() const {
  std::set<std::string> all(site.origins.begin(), site.origins.end());
  all.insert(api_origins.begin(), api_origins.end());
  for (const std::string& url : sitemap.urls) {
    if (const auto normal = normalize_url(url)) all.emplace(origin_of(*normal));
  }
  return all;
}

Headers Settings::origin_headers(std::string_view url) const {
  const Settings* own = site_of(url);
  if (own == nullptr) return {};
  Headers headers{{"x-prerender", "1"}};
  if (!own->secret.empty()) headers.emplace_back(own->secret_header, own->secret.reveal());
  return headers;
}

std::string Settings::languages() const {
  const auto dash = language.find('-');
  return dash == std::string::npos ? language : language + "," + language.substr(0, dash);
}

std::string Settings::accept_language() const {
  return languages() == language ? language : languages() + ";q=0.9";
}

}  // namespace prerenderd::config
