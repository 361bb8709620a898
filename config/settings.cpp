#include "config/settings.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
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

}  // namespace

Settings default_settings() {
  Settings settings;
  for (const Entry& entry : table()) {
    if (!entry.fallback.empty()) entry.kind.assign(settings, Value{.text = entry.fallback});
  }
  settings.state_dir = default_state_dir();
  settings.render.concurrency = std::clamp(2 * static_cast<int>(std::thread::hardware_concurrency()), 4, 16);
  return settings;
}

std::string Listen::url() const {
  const bool six = address.find(':') != std::string::npos;
  return "http://" + (six ? "[" + address + "]" : address) + ":" + std::to_string(port);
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
  if (!site.has_origin(origin_of(url))) return {};
  Headers headers{{"x-prerender", "1"}};
  if (!secret.empty()) headers.emplace_back(secret_header, secret.reveal());
  return headers;
}

}  // namespace prerenderd::config
