#include "daemon/render/chromium/driver.h"

#include <fmt/format.h>

#include "daemon/render/chromium/interceptor.h"
#include "daemon/render/chromium/network_events.h"
#include "daemon/render/chromium/page_scripts.h"
#include "scheduler/render/directives.h"
#include "scheduler/render/readiness.h"
#include "scheduler/url/url.h"

namespace prerenderd::chromium {
namespace {

using Kind = RenderFailure::Kind;

// A page that became ready at the last moment still has to be written out.
constexpr Duration kCaptureGrace = 2s;
constexpr Duration kLongestHold = 2s;
// A navigation that a page asks for may come to nothing, as one to a mailto: address does.
constexpr Duration kLeavesWithin = 1s;
constexpr Duration kFirstLookWithin = 200ms;
constexpr Duration kSoon = 10ms;

struct Ready {
  PageState page;
  std::optional<Json> written;
};

class Driver {
 public:
  Driver(Tab& tab, Visit& visit, AssetCache& assets, metrics::Catalogue& metrics)
      : tab_(tab),
        devtools_(tab.browser()->devtools()),
        visit_(visit),
        interceptor_(tab, visit, assets, metrics),
        memory_kills_(tab.browser()->memory_kills()) {}
  Driver(const Driver&) = delete;
  ~Driver() { tab_.end(); }

  Task<> run() {
    if (!co_await tab_.begin(visit_, std::bind_front(&Driver::on_event, this))) co_return;
    navigate();
    while (!visit_.over() && Clock::now() < visit_.deadline) {
      if (auto ready = co_await finish_load()) co_await capture(std::move(*ready));
    }
    if (!visit_.over()) time_out();
    if (visit_.failure && !tab_.guard().refused_endpoint().empty()) {
      visit_.failure->reason +=
          fmt::format("; it was kept from the private address {}, which site.api_origins can allow",
                      tab_.guard().refused_endpoint());
    }
  }

 private:
  void navigate() {
    devtools_.send(tab_.page(), "Page.navigate", {{"url", visit_.request.url}}, [this](const Reply& reply) {
      if (!reply.error.empty()) return visit_.fail(Kind::failed, reply.error);
      if (const auto error = reply.result.value("errorText", ""); !error.empty()) fail_to_load(error);
    });
  }

  void fail_to_load(const std::string& error) {
    // An error status with an empty body.
    if (visit_.document && visit_.document->status >= 400) return visit_.finish(*visit_.document);
    if (error == "net::ERR_ABORTED")
      return visit_.fail(Kind::not_html, "the origin answered with a download");
    if (error == "net::ERR_UNSAFE_PORT") return visit_.fail(Kind::failed, "browsers refuse this port number");
    const std::string& cause = tab_.guard().origin_error();
    visit_.fail(Kind::origin_down, "no answer from the origin: " + (cause.empty() ? error : cause));
  }

  void on_event(const std::string& session, const std::string& method, const Json& event) {
    if (method == "Fetch.requestPaused") return interceptor_.on_paused(session, event);
    if (visit_.over()) return;
    if (method.starts_with("Network.")) {
      on_network_event(visit_, method, event);
      if (method == "Network.requestWillBeSent") interceptor_.on_announced(event);
    } else if (method.starts_with("Page.")) {
      on_page_event(method, event);
    } else if (method == "sharedWorker") {
      // Its requests cannot be intercepted, and so could be answered from what earlier visits cached.
      visit_.inputs.recording.miss("a shared worker");
      // The request for its script has its id, and the end of that is told to the worker alone.
      visit_.traffic.ignore(event.at("id"));
      if (tab_.warm()) fail_in_tab("the page needs a new tab");
    } else if (method == "Inspector.targetCrashed" && session == tab_.page()) {
      fail_in_tab(tab_.browser()->memory_kills() > memory_kills_ ? "the page used more than render.memory"
                                                                 : "the page crashed its browser process");
    } else if (method == "closed") {
      visit_.fail(Kind::failed, "the browser is gone");
    }
  }

  // What earlier pages left in the process may be the cause, so a warm tab's word is not final.
  void fail_in_tab(std::string reason) {
    visit_.try_again = tab_.warm();
    visit_.fail(Kind::failed, std::move(reason));
  }

  void on_page_event(const std::string& method, const Json& event) {
    const bool main = event.value("frameId", "") == visit_.main_frame;
    if (method == "Page.domContentEventFired") {
      visit_.parsed = visit_.document.has_value();
      if (visit_.parsed) visit_.turn.reset();
      visit_.stir();
    } else if (method == "Page.loadEventFired") {
      visit_.stir();
    } else if (method == "Page.frameAttached") {
      visit_.subframes.insert(event.value("frameId", ""));
    } else if (method == "Page.frameScheduledNavigation" && main) {
      visit_.refreshes_at_once =
          event.value("reason", "").ends_with("Refresh") && event.value("delay", 1.0) == 0;
      if (visit_.refreshes_at_once) visit_.leaving_until = Clock::now() + kLeavesWithin;
    } else if (method == "Page.frameRequestedNavigation" && main &&
               event.value("disposition", "") == "currentTab") {
      visit_.leaving_until = Clock::now() + kLeavesWithin;
    } else if (method == "Page.frameNavigated" && !event.at("frame").contains("parentId")) {
      // No end is reported for what the last document asked for as it went.
      visit_.traffic.ignore_pending();
      const auto url = event.at("frame").value("url", "");
      // The first load's error comes with its cause, as the reply to the navigation.
      if (url.starts_with("chrome-error:") && visit_.loads > 1) fail_to_load("a second load failed");
      if (!url.starts_with("chrome-error:") && !url.starts_with("http") && visit_.document)
        visit_.departure_for(url);
    }
  }

  // Nothing if the visit ended, its time is up, or another document began to load.
  Task<std::optional<Ready>> finish_load() {
    // A deferred script that hangs keeps the event from coming, so look anyway after a while.
    co_await wait_until([this] { return visit_.parsed; }, Clock::now() + 1s);
    if (!visit_.document) co_return std::nullopt;

    const int load = visit_.loads;
    const auto& settings = visit_.settings.render;
    const bool away = visit_.away();
    const std::string wait_for = away ? "" : visit_.request.wait_for;
    Readiness readiness({visit_.began, settings.timeout, settings.quiet, wait_for});
    const auto current = [&] { return !visit_.over() && visit_.loads == load; };
    // Most apps have asked for their data by now, and are not worth a look before it comes.
    co_await wait_until([&] { return !current() || visit_.traffic.pending().empty(); },
                        Clock::now() + kFirstLookWithin);
    for (Step step; current() && Clock::now() < visit_.deadline;) {
      if (interceptor_.give_up_on_streams(Clock::now() - kLongestHold)) {
        visit_.try_again = true;
        visit_.fail(Kind::rejected, "never became ready: an answer did not end");
        break;
      }
      const auto asked = Clock::now();
      const int stirs = visit_.stirs;
      // A site's pages are much alike. If the last was ready at the first look, that look saves a call.
      const bool write = ++looks_ == 1 && tab_.looks_needed() == 1;
      auto described = co_await evaluate(look_expression(step, wait_for, away, write), visit_.deadline);
      if (!current()) break;
      if (!described || described->is_null()) {
        step = {.kind = Step::Kind::wait, .reason = reason_, .until = Clock::now() + kSoon};
      } else {
        const PageState page = page_state_of(*described);
        step = readiness.next(page, visit_.traffic, asked);
        const bool unrecorded = interceptor_.holds_answers() && page.ready_flag != true && !page.left;
        if (step.kind == Step::Kind::capture) {
          if (!unrecorded && asked >= visit_.leaving_until) {
            Json& written = (*described)["written"];
            co_return Ready{page, written.is_null() ? std::nullopt : std::optional(std::move(written))};
          }
          step = {
              .kind = Step::Kind::wait, .reason = "the page is still at work", .until = Clock::now() + kSoon};
        }
      }
      reason_ = step.reason;
      // Nothing waits on where a redirect leads, unless it leads back.
      if (away && Clock::now() > visit_.began + settings.timeout / 2) visit_.finish({});
      if (step.kind == Step::Kind::frame) co_await await_frame();
      if (step.kind == Step::Kind::wait)
        co_await wait_until([&] { return visit_.stirs != stirs; }, step.until);
    }
    co_return std::nullopt;
  }

  Task<> await_frame() {
    if (visit_.with_frames) co_return co_await wait_until([] { return false; }, Clock::now() + kSoon);
    tab_.browser()->need_frames(origin_of(visit_.request.url));
    visit_.with_frames = visit_.try_again = true;
    visit_.fail(Kind::failed, "the page needs a tab that draws frames");
  }

  void time_out() {
    tab_.spoil();
    if (!visit_.document) visit_.fail(Kind::origin_down, "no answer from the origin within render.timeout");
    // That a page is gone is known, whatever its scripts do.
    if (visit_.document && visit_.document->status >= 400) visit_.finish(*visit_.document);
    if (const auto& failure = visit_.traffic.failure()) reason_ += ", and " + failure->what;
    visit_.fail(Kind::rejected, "never became ready: " + reason_);
  }

  Task<> capture(Ready ready) {
    auto& [page, written] = ready;
    tab_.note_looks_needed(looks_);
    const int load = visit_.loads;
    if (!written) written = co_await evaluate(kWriteExpression, visit_.deadline + kCaptureGrace);
    if (!written || visit_.loads != load) co_return;
    const std::string address = written->at("address");
    if (visit_.away() && !same_target(visit_.settings.site, visit_.request.url, address))
      co_return visit_.finish({});
    visit_.itinerary.come_back();

    const std::string type = written->at("type");
    if (type != "text/html" && type != "application/xhtml+xml") {
      co_return visit_.fail(Kind::not_html, "the origin answered with " + type);
    }
    Json& html = written->at("html");
    if (html.is_null() || html.get_ref<std::string&>().size() > kMaxSnapshotBytes) {
      co_return visit_.fail(Kind::rejected,
                            fmt::format("the snapshot is over {} MiB", kMaxSnapshotBytes >> 20));
    }
    Capture result = *visit_.document;
    result.html = std::move(html.get_ref<std::string&>());
    apply_directives(result, {.status = written->at("status"), .headers = written->at("headers")},
                     visit_.request.url);

    if (result.status >= 300) co_return visit_.finish(std::move(result));
    if (router_left(visit_.request.url, address)) {
      if (auto redirect = visit_.departure_for(address)) visit_.finish(std::move(*redirect));
    } else if (auto gone = reason_to_think_gone(page, visit_.traffic)) {
      visit_.data_gone = std::move(*gone);
    } else if (auto reason = reason_to_reject(page, visit_.traffic)) {
      visit_.fail(Kind::rejected, std::move(*reason));
    }
    visit_.finish(std::move(result));
  }

  // Nothing if the visit ended or the page was replaced first.
  Task<std::optional<Json>> evaluate(std::string expression, Clock::time_point deadline) {
    Json params{{"expression", std::move(expression)}, {"returnByValue", true}, {"awaitPromise", true}};
    auto reply = co_await call("Runtime.evaluate", std::move(params), deadline);
    if (!reply || !reply->error.empty()) co_return std::nullopt;
    Json& result = reply->result;
    if (!result.contains("exceptionDetails")) co_return std::move(result["result"]["value"]);
    const auto thrown = result["result"].value("description", "");
    visit_.fail(Kind::failed,
                "could not read the page: " + thrown.substr(0, std::min(thrown.find('\n'), 200UL)));
    co_return std::nullopt;
  }

  Task<std::optional<Reply>> call(std::string_view method, Json params, Clock::time_point deadline) {
    const auto answer = std::make_shared<std::optional<Reply>>();
    devtools_.send(tab_.page(), method, params, [this, answer](Reply reply) {
      *answer = std::move(reply);
      visit_.changed.notify();
    });
    co_await visit_.changed.wait_until([&] { return answer->has_value() || visit_.over(); }, deadline);
    co_return visit_.over() ? std::nullopt : std::move(*answer);
  }

  Task<> wait_until(std::function<bool()> done, Clock::time_point time) {
    co_await visit_.changed.wait_until([&] { return visit_.over() || done(); },
                                       std::min(time, visit_.deadline));
  }

  Tab& tab_;
  DevTools& devtools_;
  Visit& visit_;
  Interceptor interceptor_;
  int memory_kills_;
  int looks_ = 0;
  std::string reason_ = "the document does not end, or a script does not stop";
};

}  // namespace

Task<> drive(Tab& tab, Visit& visit, AssetCache& assets, metrics::Catalogue& metrics) {
  Driver driver(tab, visit, assets, metrics);
  co_await driver.run();
}

}  // namespace prerenderd::chromium
