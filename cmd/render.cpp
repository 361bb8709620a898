#include <fmt/format.h>

#include <cstdio>

#include "cmd/blocking.h"
#include "cmd/commands.h"
#include "scheduler/target/snapshot.h"
#include "scheduler/url/url.h"

namespace prerenderd {

int render_command(const std::string& url, const std::string& device, SettingsOptions options) {
  const auto page = normalize_url(url);
  const auto chosen = device.empty() ? Device::desktop : device_named(device);
  if (!page || !chosen) {
    fmt::print(stderr, "{}\n",
               page ? fmt::format("--device must be one of {}", fmt::join(kDeviceNames, ", "))
                    : fmt::format("\"{}\" is not an absolute http or https URL", url));
    return kExitUsage;
  }
  const std::string origin(origin_of(*page));
  options.needs_site = false;
  if (load_settings(options).settings.site.origins.empty()) options.site_url = origin;
  auto settings = load_or_report(options);
  if (!settings) return kExitUsage;
  // A URL off the configured site may be reached, but gets no secret.
  settings->api_origins.push_back(origin);

  const auto [render, refused] = render_now(std::move(*settings), *page, *chosen);
  if (refused > 0) {
    fmt::print(stderr, "refused {} connections to private addresses; site.api_origins allows one\n", refused);
  }
  const auto snapshots = make_snapshots(render, std::array{*chosen});
  if (const auto* failure = std::get_if<RenderFailure>(&snapshots)) {
    const bool rejected = failure->kind == RenderFailure::Kind::rejected;
    fmt::print(stderr, "{}: {}\n", rejected ? "rejected" : "failed", failure->reason);
    return 1;
  }
  const Capture& capture = render.captures.front();
  fmt::print(stderr, "status: {}\n", capture.status);
  for (const auto& [name, value] : capture.headers) fmt::print(stderr, "{}: {}\n", name, value);
  if (!capture.html.empty()) fmt::print("{}\n", capture.html);
  return std::fflush(stdout) == 0 ? 0 : 1;
}

}  // namespace prerenderd
