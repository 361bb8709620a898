#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <fmt/format.h>

#include <cstdio>
#include <filesystem>

#include "cmd/commands.h"
#include "daemon/render/chromium/chromium.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// The daemon's own state folder may be in use.
class TemporaryFolder {
 public:
  TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "prerenderd-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

Task<> render_once(Loop& loop, Renderer& renderer, RenderRequest request, Render& result) {
  TaskGroup closing(loop);
  boost::asio::signal_set interrupts(loop.io(), SIGINT, SIGTERM);
  interrupts.async_wait([&](boost::system::error_code cancelled, int) {
    if (!cancelled) closing.spawn("closing the browser", renderer.close());
  });
  result = co_await renderer.render(std::move(request));
  co_await renderer.close();
  co_await closing.join();
}

}  // namespace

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
  const TemporaryFolder state;
  settings->state_dir = state.path();

  const Route* route = settings->site.route(*page);
  RenderRequest request{
      .url = *page, .devices = {*chosen}, .wait_for = route != nullptr ? route->wait_for : ""};
  Loop loop;
  metrics::Catalogue metrics;
  const auto shared = std::make_shared<const config::Settings>(std::move(*settings));
  const auto renderer = make_chromium_renderer(loop, metrics, [&shared] { return std::shared_ptr(shared); });
  Render render;
  loop.run(render_once(loop, *renderer, std::move(request), render));

  if (const auto refused = metrics.browser_blocked("private_address").Value(); refused > 0) {
    fmt::print(stderr, "refused {} connections to private addresses; site.api_origins allows one\n", refused);
  }
  if (render.failure) {
    const bool rejected = render.failure->kind == RenderFailure::Kind::rejected;
    fmt::print(stderr, "{}: {}\n", rejected ? "rejected" : "failed", render.failure->reason);
    return 1;
  }
  const Capture& capture = render.captures.front();
  fmt::print(stderr, "status: {}\n", capture.status);
  for (const auto& [name, value] : capture.headers) fmt::print(stderr, "{}: {}\n", name, value);
  if (!capture.html.empty()) fmt::print("{}\n", capture.html);
  return std::fflush(stdout) == 0 ? 0 : 1;
}

}  // namespace prerenderd
