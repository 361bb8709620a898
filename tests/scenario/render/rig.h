#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/render/chromium/chromium.h"
#include "support/catch.h"
#include "support/origin.h"
#include "support/program.h"

namespace prerenderd::test {

// The built-in renderer on real Chromium, and a site for it. Change `settings` before the first render.
class Rig {
 public:
  Rig() {
    settings.site.origins = {origin.url()};
    settings.state_dir = scratch.path();
    settings.render.timeout = 40s;
  }
  Rig(const Rig&) = delete;
  ~Rig() { close(); }

  // Serves a shell that shows "Loading" in `app`, followed by `script`.
  void app(const std::string& path, const std::string& script, const std::string& markup = "") {
    origin.set(path, {.body = "<!doctype html><title>Case</title><body>" + markup +
                              "<div id=app>Loading</div><script>const app = document.getElementById('app');" +
                              script + "</script>"});
  }

  // A second server that pages can reach, but that is no configured origin. The address guard goes by host
  // and port, and an origin by its scheme too.
  Origin& other_origin() {
    if (!other_) settings.api_origins.push_back("https" + other_.emplace().url().substr(4));
    return *other_;
  }

  Render render(const std::string& path) { return render_all({path}).at(path); }

  // All at once, so that their waits overlap.
  std::map<std::string, Render> render_all(const std::vector<std::string>& paths) {
    std::map<std::string, Render> results;
    TaskGroup group(loop);
    for (const auto& path : paths) group.spawn("render", render_into(path, results[path]));
    loop.run(group.join());
    return results;
  }

  Task<> render_into(std::string path, Render& result) {
    if (!renderer_) {
      renderer_ = make_chromium_renderer(loop, metrics,
                                         [this] { return std::make_shared<config::Settings>(settings); });
    }
    RenderRequest one = request;
    one.url = origin.url(path);
    result = co_await renderer_->render(one);
  }

  void close() {
    if (renderer_) loop.run(renderer_->close());
  }

  Scratch scratch;
  Origin origin;
  config::Settings settings = config::default_settings();
  RenderRequest request{.devices = {Device::desktop}};
  metrics::Catalogue metrics;
  Loop loop;

 private:
  std::unique_ptr<Renderer> renderer_;
  std::optional<Origin> other_;
};

inline Capture captured(const Render& render) {
  INFO((render.failure ? render.failure->reason : ""));
  REQUIRE(!render.captures.empty());
  return render.captures.front();
}

inline std::string failure_of(const Render& render,
                              RenderFailure::Kind kind = RenderFailure::Kind::rejected) {
  INFO((render.failure ? render.failure->reason : render.captures.at(0).html));
  REQUIRE(render.failure);
  REQUIRE(render.failure->kind == kind);
  return render.failure->reason;
}

inline auto has(const std::string& part) {
  return Catch::Matchers::Predicate<std::string>(
      [part](const std::string& text) { return text.find(part) != std::string::npos; }, "has " + part);
}

inline auto lacks(const std::string& part) {
  return Catch::Matchers::Predicate<std::string>(
      [part](const std::string& text) { return text.find(part) == std::string::npos; }, "lacks " + part);
}

}  // namespace prerenderd::test
