#include "daemon/render/chromium/chromium.h"

#include <filesystem>
#include <set>

#include "daemon/render/chromium/tab.h"

namespace prerenderd {
namespace {

using chromium::Browser;
using SettingsSource = CurrentSettings;

// A browser that cannot start is not tried again for every render.
constexpr Duration kRestartAfter = 2s;
// Each browser has at most a message and a look at its processes there.
constexpr std::size_t kMaxPendingWork = 1024;

class ChromiumRenderer final : public Renderer {
 public:
  ChromiumRenderer(Loop& loop, metrics::Catalogue& metrics, SettingsSource settings)
      : loop_(loop),
        metrics_(metrics),
        settings_(std::move(settings)),
        program_(chromium::find_browser(settings_()->render.browser)),
        profiles_(std::filesystem::absolute(settings_()->state_dir) / "browser"),
        pool_(loop, 2, kMaxPendingWork),
        resolver_(loop),
        assets_(settings_()->render.asset_cache.count),
        tasks_(loop) {
    std::error_code still_in_use;
    std::filesystem::remove_all(profiles_, still_in_use);
  }

  Task<Render> render(RenderRequest request) override {
    const auto settings = settings_();
    Render render;
    for (const Device device : request.devices) {
      co_await render_device(*settings, request, device, render);
      if (render.failure) {
        render.captures.clear();
        break;
      }
    }
    co_return render;
  }

  Task<> close() override {
    closed_ = true;
    for (const auto& browser : browsers_) browser->close();
    co_await tasks_.join();
  }

 private:
  Task<> render_device(const config::Settings& settings, const RenderRequest& request, Device device,
                       Render& render) {
    const auto deadline = Clock::now() + settings.render.timeout;
    std::set<std::string> streams;
    for (int browsers_lost = 0;;) {
      chromium::Visit visit{.settings = settings,
                            .request = request,
                            .device = device,
                            .deadline = deadline,
                            .streams = streams};
      const Ending ending = co_await carry_out(visit);
      const bool again =
          ending == Ending::met_stream || (ending == Ending::lost_browser && ++browsers_lost == 1);
      if (!visit.capture && again && !closed_ && Clock::now() < deadline) continue;

      visit.add_to(render);
      // The page may be what ended an earlier browser.
      render.no_browser = ending == Ending::no_browser && browsers_lost == 0;
      co_return;
    }
  }

  enum class Ending { done, no_browser, lost_browser, met_stream };

  Task<Ending> carry_out(chromium::Visit& visit) {
    std::shared_ptr<Browser> browser;
    std::string context;
    Ending ending = Ending::done;
    try {
      browser = take_browser();
      if (co_await browser->started(visit.deadline)) {
        const chromium::AddressGuard guard(loop_, tasks_, resolver_, visit.origins,
                                           metrics_.browser_blocked("private_address"));
        chromium::Tab tab(*browser, visit, guard, assets_, metrics_, context);
        co_await tab.run();
        if (tab.met_stream()) ending = Ending::met_stream;
      }
      if (!browser->start_error().empty()) throw std::runtime_error(browser->start_error());
      if (browser->devtools().closed()) ending = Ending::lost_browser;
      visit.fail(RenderFailure::Kind::failed, "the browser was not ready within render.timeout");
    } catch (const std::exception& failure) {
      visit.fail(RenderFailure::Kind::failed, failure.what());
    }
    if (!browser || browser->major_version().empty()) ending = Ending::no_browser;
    if (browser) tasks_.spawn("closing a page", release(browser, context));
    co_return ending;
  }

  // The call is made even with no context, since its answer shows that the browser does not hang.
  static Task<> release(std::shared_ptr<Browser> browser, std::string context) {
    chromium::Json params{{"browserContextId", context}};
    if (!browser->major_version().empty()) {
      co_await browser->call("Target.disposeBrowserContext", std::move(params), Clock::time_point::max());
    }
    browser->end_render();
  }

  std::shared_ptr<Browser> take_browser() {
    if (closed_) throw std::runtime_error("the renderer is closed");
    const bool failed_to_start = current_ && current_->major_version().empty() && !current_->takes_renders();
    const bool holding_off = failed_to_start && Clock::now() < started_at_ + kRestartAfter;
    if (!current_ || (!current_->takes_renders() && !holding_off)) {
      current_ = std::make_shared<Browser>(loop_, pool_, metrics_, program_,
                                           profiles_ / std::to_string(++started_), settings_());
      started_at_ = Clock::now();
      browsers_.insert(current_);
      tasks_.spawn("browser", run(current_));
    }
    current_->begin_render();
    return current_;
  }

  Task<> run(std::shared_ptr<Browser> browser) {
    co_await browser->run();
    browsers_.erase(browser);
  }

  Loop& loop_;
  metrics::Catalogue& metrics_;
  SettingsSource settings_;
  std::filesystem::path program_;
  std::filesystem::path profiles_;
  WorkerPool pool_;
  chromium::Resolver resolver_;
  AssetCache assets_;
  TaskGroup tasks_;

  std::set<std::shared_ptr<Browser>> browsers_;  // the current one, and those that are finishing
  std::shared_ptr<Browser> current_;
  Clock::time_point started_at_;
  int started_ = 0;
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<Renderer> make_chromium_renderer(Loop& loop, metrics::Catalogue& metrics,
                                                 SettingsSource settings) {
  return std::make_unique<ChromiumRenderer>(loop, metrics, std::move(settings));
}

}  // namespace prerenderd
