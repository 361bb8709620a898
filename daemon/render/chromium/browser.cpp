#include "daemon/render/chromium/browser.h"

#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace prerenderd::chromium {
namespace {

constexpr Duration kStartWithin = 30s;
// Pages run in other processes, so no page can keep the browser from answering this long.
constexpr Duration kHungAfter = 8s;
constexpr Duration kLeaveWithin = 2s;
// A page can allocate about 100 MB in this time.
constexpr Duration kWeighEvery = 250ms;

}  // namespace

Browser::Browser(Loop& loop, WorkerPool& pool, metrics::Catalogue& metrics,
                 const std::filesystem::path& program, std::filesystem::path profile,
                 std::shared_ptr<const config::Settings> settings)
    : loop_(loop), pool_(pool), metrics_(metrics), settings_(std::move(settings)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  const std::unique_ptr<int, void (*)(int*)> theirs(&ends[1], [](int* end) { ::close(*end); });
  devtools_ = std::make_unique<DevTools>(loop, ends[0], pool);
  process_.emplace(program, std::move(profile), settings_->render.sandbox, *theirs);
}

Task<> Browser::run() {
  TaskGroup supervisor(loop_);
  supervisor.spawn("browser supervisor", supervise());
  co_await devtools_->run();
  const bool crashed = !ended_by_us_;
  changed_.notify();
  co_await supervisor.join();

  // Chromium leaves by itself when its pipe closes.
  const auto words = co_await pool_.run([this] { return process_->stop(kLeaveWithin); });
  if (crashed) metrics_.browser_restarts("crashed").Increment();
  if (major_version_.empty()) {
    start_error_ = "the browser did not start" + (words.empty() ? "" : ": " + words);
    if (words.find("sandbox") != std::string::npos) {
      // chromium-sandbox is setuid, which NoNewPrivileges defeats.
      const bool setuid_works = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
      start_error_ += fmt::format(" (allow user namespaces, {}or set render.sandbox = false)",
                                  setuid_works ? "install chromium-sandbox, " : "");
    }
    if (crashed) spdlog::error("{}", start_error_);
  } else if (crashed) {
    spdlog::warn("the browser crashed, and the next render starts another. Its log ends: {}", words);
  }
  changed_.notify();
}

Task<> Browser::supervise() {
  const auto born = Clock::now();
  const auto version = co_await call("Browser.getVersion", Json::object(), born + kStartWithin);
  if (!version.error.empty()) kill_as_hung();
  if (devtools_->closed()) co_return;
  const auto product = version.result.value("product", "/0");
  major_version_ = std::to_string(std::strtol(product.substr(product.find('/') + 1).c_str(), nullptr, 10));
  spdlog::debug("started {}", product);
  watch_shared_workers();
  changed_.notify();

  const auto& limits = settings_->render.recycle;
  const auto too_old = limits.age > Duration() ? born + limits.age : Clock::time_point::max();
  auto next_weighing = born;
  // It wakes when a render begins or ends, so an idle browser costs nothing here.
  while (!devtools_->closed()) {
    const auto seen = changed_.generation();
    if (Clock::now() >= too_old) retire("age");
    if (Clock::now() >= next_weighing) {
      co_await weigh();
      next_weighing = Clock::now() + kWeighEvery;
    }
    if (retired_ && in_flight_ == 0) co_return close();
    const auto idle_until = retired_ ? Clock::time_point::max() : too_old;
    co_await changed_.wait(seen, in_flight_ > 0 ? next_weighing : idle_until);
  }
}

Task<> Browser::weigh() {
  const auto& limits = settings_->render;
  const auto weight = co_await pool_.run([&] { return process_->weigh(limits.memory.count); });
  for (const pid_t page : weight.heavy_pages) {
    ++memory_kills_;
    process_->kill_member(page);
  }
  if (weight.bytes > limits.recycle.memory.count) retire("memory");
}

void Browser::watch_shared_workers() {
  devtools_->listen("", [this](const std::string& method, const Json& event) {
    if (method != "Target.targetCreated") return;
    const auto found = contexts_.find(event.at("targetInfo").value("browserContextId", ""));
    if (found != contexts_.end()) found->second(event.at("targetInfo").value("targetId", ""));
  });
  const Json kinds = Json::array({{{"type", "shared_worker"}}, {{"type", "service_worker"}}});
  devtools_->send("", "Target.setDiscoverTargets", {{"discover", true}, {"filter", kinds}});
}

void Browser::on_shared_worker(const std::string& context, std::function<void(const std::string&)> started) {
  contexts_.insert_or_assign(context, std::move(started));
}

Task<bool> Browser::started(Clock::time_point deadline) {
  co_await changed_.wait_until([this] { return !major_version_.empty() || !start_error_.empty(); }, deadline);
  co_return !major_version_.empty() && !devtools_->closed();
}

void Browser::close() {
  if (devtools_->closed()) return;
  ended_by_us_ = true;
  devtools_->close();
}

void Browser::begin_render() {
  if (++in_flight_ == 1) changed_.notify();
  if (++renders_ == settings_->render.recycle.renders) retire("renders");
}

void Browser::end_render() {
  --in_flight_;
  changed_.notify();
}

void Browser::retire(std::string_view reason) {
  if (!takes_renders()) return;
  retired_ = true;
  metrics_.browser_restarts(reason).Increment();
  spdlog::debug("recycling the browser after {} renders: {}", renders_, reason);
}

void Browser::kill_as_hung() {
  if (devtools_->closed()) return;
  metrics_.browser_restarts("hung").Increment();
  spdlog::warn("the browser does not answer, and is replaced");
  process_->kill();
  close();
}

Task<Reply> Browser::call(std::string_view method, Json params, Clock::time_point deadline) {
  const auto asked = Clock::now();
  // Silence is a hang. A browser that is talking is only slow, until even that has gone on too long.
  const auto hangs_at = [&] {
    if (major_version_.empty()) return Clock::time_point::max();
    return std::min(std::max(asked, devtools_->last_heard()) + kHungAfter, asked + 4 * kHungAfter);
  };
  struct Answer {
    std::optional<Reply> reply;
    Signal arrived;
  };
  const auto answer = std::make_shared<Answer>();
  devtools_->send("", method, params, [answer](Reply reply) {
    answer->reply = std::move(reply);
    answer->arrived.notify();
  });
  while (!answer->reply && Clock::now() < deadline) {
    co_await answer->arrived.wait(0, std::min(hangs_at(), deadline));
    if (!answer->reply && Clock::now() >= hangs_at()) kill_as_hung();
  }
  co_return std::move(answer->reply).value_or(Reply{.error = "the browser did not answer in time"});
}

}  // namespace prerenderd::chromium
