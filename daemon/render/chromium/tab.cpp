#include "daemon/render/chromium/tab.h"

#include <fmt/format.h>

#include "daemon/render/chromium/messages.h"
#include "daemon/render/chromium/page_scripts.h"
#include "scheduler/url/url.h"

namespace prerenderd::chromium {
namespace {

// A new tab costs as much as a few renders, and it bounds all that a process gathers.
constexpr int kMaxVisits = 500;
constexpr std::size_t kMaxRemembered = 50'000;
constexpr Duration kWipeWithin = 5s;

// An empty page that a script went to has the origin of the page before it, and so can reach its storage.
constexpr const char* kLeave = "location.replace('about:blank')";
constexpr const char* kClear = "sessionStorage.clear(); localStorage.clear(); name = ''";

}  // namespace

std::string Tab::purpose_of(const Visit& visit) {
  const auto& settings = visit.settings;
  return fmt::format("{} {} {} {} {} {} {} {}", origin_of(visit.request.url), visit.with_frames,
                     name_of(visit.device), settings.language, settings.timezone,
                     fmt::join(settings.render.block, ","), fmt::join(visit.origins, ","),
                     settings.connect_to.text());
}

Tab::Tab(std::shared_ptr<Browser> browser, std::unique_ptr<AddressGuard> guard, const Visit& first)
    : browser_(std::move(browser)),
      devtools_(browser_->devtools()),
      guard_(std::move(guard)),
      purpose_(purpose_of(first)),
      origin_(origin_of(first.request.url)) {}

Tab::~Tab() {
  for (const auto& session : sessions_) devtools_.forget(session);
  browser_->forget_context(context_);
}

Task<bool> Tab::begin(Visit& visit, OnEvent on_event) {
  if (++visits_ == 1) {
    co_await open(visit);
  } else {
    // Its answer also shows that the browser does not hang.
    Json params{{"browserContextId", context_}};
    co_await ask_browser(visit, "Storage.clearCookies", std::move(params), "");
  }
  if (visit.over()) co_return false;
  visit.main_frame = target_;
  on_event_ = std::move(on_event);
  guard_->open();
  co_return true;
}

Task<std::string> Tab::ask_browser(Visit& visit, std::string_view method, Json params, std::string field) {
  const Reply reply = co_await browser_->call(method, std::move(params), visit.deadline);
  if (reply.error.empty()) co_return reply.result.value(field, "");
  visit.fail(RenderFailure::Kind::failed, reply.error);
  co_return "";
}

Task<> Tab::open(Visit& visit) {
  Json params{{"proxyServer", guard_->proxy()}, {"proxyBypassList", "<-loopback>"}};
  context_ = co_await ask_browser(visit, "Target.createBrowserContext", params, "browserContextId");
  if (visit.over()) co_return;
  browser_->on_shared_worker(context_, [this](const std::string& id) {
    spoil();
    if (on_event_) on_event_("", "sharedWorker", {{"id", id}});
  });
  // Under frame control a tab draws only when asked, and it never is: asking several tabs at once crashes
  // Chromium's GPU process. Full Chrome ignores the wish.
  params = {{"url", "about:blank"},
            {"browserContextId", context_},
            {"enableBeginFrameControl", !visit.with_frames}};
  target_ = co_await ask_browser(visit, "Target.createTarget", params, "targetId");
  if (visit.over()) co_return;
  params = {{"targetId", target_}, {"flatten", true}};
  page_ = co_await ask_browser(visit, "Target.attachToTarget", params, "sessionId");
  if (visit.over()) co_return;

  const auto& settings = visit.settings;
  const Json screen = screen_of(visit.device);
  const Json reduced_motion{{"name", "prefers-reduced-motion"}, {"value", "reduce"}};
  identity_ = user_agent_of(visit.device, browser_->major_version(), settings.languages());
  watch_session(page_);
  devtools_.send(page_, "Page.enable");
  devtools_.send_text(page_, "Page.addScriptToEvaluateOnNewDocument", installation());
  devtools_.send(page_, "Emulation.setDeviceMetricsOverride", screen);
  if (screen.at("mobile")) devtools_.send(page_, "Emulation.setTouchEmulationEnabled", {{"enabled", true}});
  devtools_.send(page_, "Emulation.setEmulatedMedia", {{"features", Json::array({reduced_motion})}});
  devtools_.send(page_, "Emulation.setLocaleOverride", {{"locale", settings.language}});

  // The page's process takes calls in order, and must have had them all before the first document comes.
  Calls last{{"Emulation.setTimezoneOverride", {{"timezoneId", settings.timezone}}}};
  const std::string error = co_await call(std::move(last), visit.deadline);
  if (error.empty()) co_return;
  const bool unknown = error.find("imezone") != std::string::npos;
  visit.fail(RenderFailure::Kind::failed, unknown ? "site.timezone: the browser knows no such zone" : error);
}

Task<std::string> Tab::call(Calls calls, Clock::time_point deadline) {
  const auto replies = std::make_shared<std::vector<Reply>>();
  for (const auto& [method, params] : calls) {
    devtools_.send(page_, method, params, [this, replies](Reply reply) {
      replies->push_back(std::move(reply));
      changed_.notify();
    });
  }
  if (!co_await changed_.wait_until([&] { return replies->size() == calls.size(); }, deadline))
    co_return "the tab did not answer in time";
  for (const Reply& reply : *replies) {
    if (!reply.error.empty()) co_return reply.error;
    if (reply.result.contains("exceptionDetails")) co_return "a script failed";
  }
  co_return "";
}

void Tab::watch_session(const std::string& session) {
  sessions_.push_back(session);
  listen(session);
  // Bodies are read through Fetch, so the page need not keep copies. A worker has no Fetch of its own: its
  // requests pause in its page.
  devtools_.send(session, "Network.enable",
                 {{"maxTotalBufferSize", 0}, {"maxResourceBufferSize", 0}, {"maxPostDataSize", 65536}});
  devtools_.send(session, "Network.setUserAgentOverride", identity_);
  devtools_.send(session, "Fetch.enable");
  devtools_.send(session, "Target.setAutoAttach",
                 {{"autoAttach", true}, {"waitForDebuggerOnStart", true}, {"flatten", true}});
}

void Tab::listen(const std::string& session) {
  devtools_.listen(
      session, [this, session](const std::string& method, Json& event) { on_event(session, method, event); });
}

void Tab::on_event(const std::string& session, const std::string& method, const Json& event) {
  if (method == "Fetch.requestPaused") {
    if (!on_event_) {
      return devtools_.send(session, "Fetch.failRequest",
                            {{"requestId", event.at("requestId")}, {"errorReason", "Aborted"}});
    }
    if (requests_in_flight_.size() >= kMaxRemembered) spoil();
    if (!spoiled_) requests_in_flight_.insert(event.value("networkId", ""));
  } else if (method == "Network.loadingFinished" || method == "Network.loadingFailed") {
    if (on_event_) requests_in_flight_.erase(event.value("requestId", ""));
  } else if (method == "Page.frameNavigated") {
    on_frame_committed(event.at("frame"));
  } else if (method == "Page.javascriptDialogOpening") {
    spoil();
    devtools_.send(session, "Page.handleJavaScriptDialog", {{"accept", true}});
  } else if (method == "Target.attachedToTarget") {
    // A worker ends some time after its page, and may write until then.
    spoil();
    const std::string child = event.at("sessionId");
    watch_session(child);
    devtools_.send(child, "Runtime.runIfWaitingForDebugger");
  } else if (method == "Inspector.targetCrashed" || method == "closed") {
    spoil();
    changed_.notify();
  }
  if (on_event_) on_event_(session, method, event);
}

void Tab::on_frame_committed(const Json& frame) {
  const auto url = frame.value("url", "");
  const bool own = url.starts_with(origin_ + "/");
  if (frame.contains("parentId")) {
    if (!own && url.starts_with("http")) spoil();
    return;
  }
  blank_ = url == "about:blank";
  // A visit must stay on the origin, and between visits nothing but the wipe's empty page may load.
  if (on_event_ ? !own : !blank_) spoil();
  changed_.notify();
}

void Tab::end() {
  on_event_ = nullptr;
  // An answer that is still to come could set a cookie during the next visit.
  guard_->shut(!std::exchange(requests_in_flight_, {}).empty());
  for (const auto& session : sessions_) {
    devtools_.forget(session);
    listen(session);
  }
}

Task<> Tab::wipe() {
  const auto deadline = Clock::now() + kWipeWithin;
  const bool showed_page = !blank_;
  if (showed_page) devtools_.send(page_, "Runtime.evaluate", {{"expression", kLeave}});
  if (!co_await changed_.wait_until([this] { return blank_ || spoiled_; }, deadline)) spoil();
  if (spoiled_ || !showed_page) co_return;

  // The page's answer comes after all that it told the browser, so the browser's part waits for it.
  Calls in_page{{"Runtime.evaluate", {{"expression", kClear}}}};
  Calls in_browser{{"Storage.clearDataForOrigin", {{"origin", origin_}, {"storageTypes", "all"}}},
                   {"Page.resetNavigationHistory", Json::object()}};
  std::string error = co_await call(std::move(in_page), deadline);
  if (error.empty() && !spoiled_) error = co_await call(std::move(in_browser), deadline);
  if (!error.empty()) spoil();
}

Task<> Tab::close() {
  spoil();
  if (std::exchange(closed_, true)) co_return;
  guard_->shut(true);
  // The call is made even with no context, since its answer shows that the browser does not hang.
  Json params{{"browserContextId", context_}};
  co_await browser_->call("Target.disposeBrowserContext", std::move(params), Clock::time_point::max());
}

bool Tab::reusable() const {
  return !spoiled_ && visits_ < kMaxVisits && browser_->takes_renders();
}

bool Tab::asked_before(const std::string& url) {
  if (first_asked_.size() >= kMaxRemembered) {
    spoil();
    return true;
  }
  return first_asked_.try_emplace(std::hash<std::string>()(url), visits_).first->second < visits_;
}

}  // namespace prerenderd::chromium
