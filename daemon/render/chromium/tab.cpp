#include "daemon/render/chromium/tab.h"

#include <fmt/format.h>

#include "daemon/render/chromium/messages.h"
#include "daemon/render/chromium/network_events.h"
#include "daemon/render/chromium/page_scripts.h"
#include "scheduler/render/directives.h"

namespace prerenderd::chromium {
namespace {

using Kind = RenderFailure::Kind;

// A page that became ready at the last moment still has to be written out.
constexpr Duration kCaptureGrace = 2s;
constexpr Duration kLongestHold = 2s;

}  // namespace

Tab::Tab(Browser& browser, Visit& visit, const AddressGuard& guard, AssetCache& assets,
         metrics::Catalogue& metrics, std::string& context)
    : browser_(browser),
      devtools_(browser.devtools()),
      visit_(visit),
      guard_(guard),
      interceptor_(devtools_, visit, assets, metrics),
      context_(context) {}

Tab::~Tab() {
  for (const auto& session : sessions_) devtools_.forget(session);
}

Task<> Tab::run() {
  if (!co_await open()) co_return;
  navigate();
  while (!visit_.over()) {
    if (auto page = co_await wait_until_ready()) co_await capture(std::move(*page));
  }
  if (visit_.failure && !guard_.refused_endpoint().empty()) {
    visit_.failure->reason +=
        fmt::format("; it was kept from the private address {}, which site.api_origins can allow",
                    guard_.refused_endpoint());
  }
}

Task<std::string> Tab::ask_browser(std::string_view method, Json params, std::string field) {
  const Reply reply = co_await browser_.call(method, std::move(params), visit_.deadline);
  if (reply.error.empty()) co_return reply.result.at(field);
  visit_.fail(Kind::failed, reply.error);
  co_return "";
}

Task<bool> Tab::open() {
  Json params{{"proxyServer", guard_.proxy()}, {"proxyBypassList", "<-loopback>"}};
  context_ = co_await ask_browser("Target.createBrowserContext", params, "browserContextId");
  if (visit_.over()) co_return false;
  const Json screen = screen_of(visit_.device);
  params = {{"url", "about:blank"}, {"browserContextId", context_}};
  visit_.main_frame = co_await ask_browser("Target.createTarget", params, "targetId");
  if (visit_.over()) co_return false;
  params = {{"targetId", visit_.main_frame}, {"flatten", true}};
  page_ = co_await ask_browser("Target.attachToTarget", params, "sessionId");
  if (visit_.over()) co_return false;

  watch_session(page_);
  devtools_.send(page_, "Page.enable");
  devtools_.send_text(page_, "Page.addScriptToEvaluateOnNewDocument", installation());
  devtools_.send(page_, "Network.setBypassServiceWorker", {{"bypass", true}});
  devtools_.send(page_, "Emulation.setUserAgentOverride",
                 user_agent_of(visit_.device, browser_.major_version()));
  devtools_.send(page_, "Emulation.setDeviceMetricsOverride", screen);
  if (screen.at("mobile")) devtools_.send(page_, "Emulation.setTouchEmulationEnabled", {{"enabled", true}});
  co_return true;
}

void Tab::watch_session(const std::string& session) {
  sessions_.push_back(session);
  devtools_.listen(
      session, [this, session](const std::string& method, Json& event) { on_event(session, method, event); });
  // Bodies are read through Fetch, so the page need not keep copies. A worker has no Fetch of its own: its
  // requests pause in its page.
  devtools_.send(session, "Network.enable",
                 {{"maxTotalBufferSize", 0}, {"maxResourceBufferSize", 0}, {"maxPostDataSize", 65536}});
  devtools_.send(session, "Fetch.enable");
  devtools_.send(session, "Target.setAutoAttach",
                 {{"autoAttach", true}, {"waitForDebuggerOnStart", true}, {"flatten", true}});
}

void Tab::navigate() {
  devtools_.send(page_, "Page.navigate", {{"url", visit_.request.url}}, [this](const Reply& reply) {
    if (!reply.error.empty()) return visit_.fail(Kind::failed, reply.error);
    const auto error = reply.result.value("errorText", "");
    if (error.empty()) return;
    // An error status with an empty body.
    if (visit_.document && visit_.document->status >= 400) return visit_.finish(*visit_.document);
    if (error == "net::ERR_ABORTED")
      return visit_.fail(Kind::not_html, "the origin answered with a download");
    if (error == "net::ERR_UNSAFE_PORT") return visit_.fail(Kind::failed, "browsers refuse this port number");
    visit_.fail(Kind::origin_down, "no answer from the origin: " +
                                       (guard_.origin_error().empty() ? error : guard_.origin_error()));
  });
}

void Tab::on_event(const std::string& session, const std::string& method, const Json& event) {
  if (visit_.over()) return;
  if (method.starts_with("Network.")) {
    on_network_event(visit_, method, event);
    if (method == "Network.requestWillBeSent") interceptor_.on_announced(event);
  } else if (method == "Page.frameAttached") {
    visit_.subframes.insert(event.value("frameId", ""));
  } else if (method == "Fetch.requestPaused") {
    interceptor_.on_paused(session, event);
  } else if (method == "Page.domContentEventFired") {
    parsed_ = visit_.document.has_value();
    visit_.changed.notify();
  } else if (method == "Page.javascriptDialogOpening") {
    devtools_.send(session, "Page.handleJavaScriptDialog", {{"accept", true}});
  } else if (method == "Target.attachedToTarget") {
    const std::string child = event.at("sessionId");
    watch_session(child);
    devtools_.send(child, "Runtime.runIfWaitingForDebugger");
    visit_.traffic.open_channel(Clock::now());
  } else if (method == "Inspector.targetCrashed" && session == page_) {
    visit_.fail(Kind::failed, "the page crashed its browser process");
  } else if (method == "closed") {
    visit_.fail(Kind::failed, "the browser is gone");
  }
}

Task<std::optional<PageState>> Tab::wait_until_ready() {
  const auto& settings = visit_.settings.render;
  const Waiting waiting{.began = visit_.began,
                        .timeout = settings.timeout,
                        .quiet = settings.quiet,
                        .wait_for = visit_.request.wait_for};
  std::string reason = "the document did not finish loading";
  bool looked = false;
  while (!visit_.over() && Clock::now() < visit_.deadline) {
    if (interceptor_.give_up_on_streams(Clock::now() - kLongestHold)) {
      met_stream_ = true;
      visit_.fail(Kind::rejected, "never became ready: an answer did not end");
      break;
    }
    // A deferred script that hangs keeps the event from coming, so look anyway now and then.
    if (!parsed_ && co_await visit_.changed.wait(visit_.changed.generation(),
                                                 std::min(Clock::now() + 1s, visit_.deadline))) {
      continue;
    }
    if (!visit_.document) {
      parsed_ = false;
      continue;
    }
    const auto inspected = co_await evaluate(inspect_expression(waiting.wait_for), visit_.deadline);
    if (!inspected || inspected->is_null()) {
      if (Clock::now() < visit_.deadline)
        co_await pause_until(Clock::now() + 20ms);
      else if (!inspected && !looked)
        reason = "the document does not end, or a script does not stop";
      continue;
    }
    looked = true;
    const PageState page = page_state_of(*inspected);
    auto wait = reason_to_wait(page, visit_.traffic, waiting, Clock::now());
    if (!wait && !(interceptor_.holds_answers() && !page.ready_flag)) co_return page;
    if (wait) reason = std::move(wait->reason);
    co_await pause_until(wait ? wait->look_again : Clock::now() + 50ms);
  }

  if (!visit_.document) visit_.fail(Kind::origin_down, "no answer from the origin within render.timeout");
  // That a page is gone is known, whatever its scripts do.
  if (visit_.document && visit_.document->status >= 400) visit_.finish(*visit_.document);
  if (const auto& failure = visit_.traffic.failure()) reason += ", and " + failure->what;
  visit_.fail(Kind::rejected, "never became ready: " + reason);
  co_return std::nullopt;
}

Task<> Tab::capture(PageState page) {
  auto written = co_await evaluate(serialize_expression(), visit_.deadline + kCaptureGrace);
  if (!written || !visit_.document) co_return;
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

  if (result.status < 300) {
    const std::string address = written->at("address");
    if (!address.starts_with("http") || router_left(visit_.request.url, address)) visit_.leave_for(address);
    if (visit_.over()) co_return;
    if (auto gone = reason_to_think_gone(page, visit_.traffic)) {
      visit_.data_gone = std::move(*gone);
    } else if (auto reason = reason_to_reject(page, visit_.traffic)) {
      visit_.fail(Kind::rejected, std::move(*reason));
    }
  }
  visit_.finish(std::move(result));
}

Task<std::optional<Json>> Tab::evaluate(std::string expression, Clock::time_point deadline) {
  const auto answer = std::make_shared<std::optional<Reply>>();
  devtools_.send(page_, "Runtime.evaluate", {{"expression", expression}, {"returnByValue", true}},
                 [this, answer](Reply reply) {
                   *answer = std::move(reply);
                   visit_.changed.notify();
                 });
  co_await visit_.changed.wait_until([&] { return answer->has_value() || visit_.over(); }, deadline);
  if (visit_.over() || !*answer || !(*answer)->error.empty()) co_return std::nullopt;
  Json& result = (*answer)->result;
  if (!result.contains("exceptionDetails")) co_return std::move(result["result"]["value"]);
  const auto thrown = result["result"].value("description", "");
  visit_.fail(Kind::failed,
              "could not read the page: " + thrown.substr(0, std::min(thrown.find('\n'), 200UL)));
  co_return std::nullopt;
}

Task<> Tab::pause_until(Clock::time_point time) {
  co_await visit_.changed.wait_until([this] { return visit_.over(); }, std::min(time, visit_.deadline));
}

}  // namespace prerenderd::chromium
