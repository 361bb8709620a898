#include "daemon/render/chromium/chromium.h"

#include <cmath>
#include <filesystem>
#include <set>

#include "daemon/render/chromium/driver.h"
#include "daemon/render/chromium/tab_pool.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

using chromium::Browser;
using chromium::Tab;
using SettingsSource = CurrentSettings;

// A browser that cannot start is not tried again for every render.
constexpr Duration kRestartAfter = 2s;
// Each browser has at most a message and a look at its processes there.
constexpr std::size_t kMaxPendingWork = 1024;
// However slow the origin is, each core starts forty pages a second.
constexpr Duration kLongestTurn = 25ms;
constexpr Duration kLongestWaitForTurn = 250ms;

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
        starts_({static_cast<int>(std::ceil(config::usable_cores())), kLongestTurn, kLongestWaitForTurn}),
        tasks_(loop),
        tabs_(tasks_) {
    std::error_code still_in_use;
    std::filesystem::remove_all(profiles_, still_in_use);
  }

  Task<Render> render(RenderRequest request) override {
    const auto settings = settings_();
    Render render;
    for (const Device device : request.devices) {
      co_await render_device(settings->site_for(request.url), request, device, render);
      if (render.failure) {
        render.captures.clear();
        break;
      }
    }
    co_return render;
  }

  Task<> close() override {
    closed_ = true;
    tabs_.stop();
    for (const auto& browser : browsers_) browser->close();
    co_await tasks_.join();
  }

 private:
  Task<> render_device(const config::Settings& settings, const RenderRequest& request, Device device,
                       Render& render) {
    const auto deadline = Clock::now() + settings.render.timeout;
    std::set<std::string> streams;
    bool with_frames = false;
    for (int browsers_lost = 0, tries = 0;; ++tries) {
      chromium::Visit visit{.settings = settings,
                            .request = request,
                            .device = device,
                            .deadline = deadline,
                            .streams = streams};
      visit.with_frames = with_frames;
      const Ending ending = co_await carry_out(visit, tries > 0);
      with_frames = visit.with_frames;
      const bool again = ending == Ending::lost_browser ? ++browsers_lost == 1 : visit.try_again;
      if (!visit.capture && again && !closed_ && Clock::now() < deadline) continue;

      visit.add_to(render);
      // The page may be what ended an earlier browser.
      render.no_browser = ending == Ending::no_browser && browsers_lost == 0;
      co_return;
    }
  }

  enum class Ending { done, no_browser, lost_browser };

  Task<Ending> carry_out(chromium::Visit& visit, bool in_new_tab) {
    std::shared_ptr<Browser> browser;
    std::shared_ptr<Tab> tab;
    Ending ending = Ending::done;
    try {
      browser = take_browser();
      if (co_await browser->started(visit.deadline)) {
        visit.with_frames = visit.with_frames || browser->needs_frames(origin_of(visit.request.url));
        visit.turn = co_await starts_.take();
        if (!in_new_tab) tab = co_await tabs_.take(*browser, Tab::purpose_of(visit), visit.deadline);
        if (!tab) tab = new_tab(browser, visit);
        co_await chromium::drive(*tab, visit, assets_, metrics_);
      }
      if (!browser->start_error().empty()) throw std::runtime_error(browser->start_error());
      if (browser->devtools().closed()) ending = Ending::lost_browser;
      if (!visit.over()) throw std::runtime_error("the browser was not ready within render.timeout");
    } catch (const std::exception& failure) {
      visit.fail(RenderFailure::Kind::failed, failure.what());
    }
    if (!browser || browser->major_version().empty()) ending = Ending::no_browser;
    if (tab) {
      if (visit.failure) tab->spoil();
      const auto& limits = visit.settings.render;
      tabs_.put_back(std::move(tab), limits.concurrency * limits.devices.size());
    } else if (browser) {
      browser->end_render();
    }
    co_return ending;
  }

  std::shared_ptr<Tab> new_tab(std::shared_ptr<Browser> browser, const chromium::Visit& visit) {
    auto guard = std::make_unique<chromium::AddressGuard>(
        loop_, tasks_, resolver_,
        chromium::AddressGuard::Allowed{visit.origins, visit.settings.site.origins,
                                        visit.settings.connect_to},
        metrics_.browser_blocked("private_address"));
    return std::make_shared<Tab>(std::move(browser), std::move(guard), visit);
  }

  std::shared_ptr<Browser> take_browser() {
    if (closed_) throw std::runtime_error("the renderer is closed");
    const bool failed_to_start = current_ && current_->major_version().empty() && !current_->takes_renders();
    const bool holding_off = failed_to_start && Clock::now() < started_at_ + kRestartAfter;
    if (!current_ || (!current_->takes_renders() && !holding_off)) {
      if (!current_) tasks_.spawn("idle tabs", tabs_.run());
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
  chromium::Starts starts_;
  TaskGroup tasks_;
  chromium::TabPool tabs_;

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
