#include "daemon/render/render_role.h"

#include <spdlog/spdlog.h>

#include "scheduler/base/text.h"
#include "storage/claims.h"

namespace prerenderd {
namespace {

// How long a node whose browser did not start leaves the pages to the others.
constexpr Duration kWaitForBrowser = 3s;

}  // namespace

RenderRole::RenderRole(Node& node, Prober& prober, Claims& claims, Completer& completer,
                       std::unique_ptr<Renderer> renderer)
    : node_(node),
      claims_(claims),
      completer_(completer),
      renderer_(std::move(renderer)),
      trials_(node, prober, *renderer_),
      tasks_(node.loop) {}

Task<> RenderRole::run() {
  tasks_.spawn("lease renewal", renew());
  co_await poll_until_stopped(
      node_, "render", Topic::render, [this] { return poll(); }, [this] { return free_slots() > 0; });
  held_changed_.notify();
  co_await tasks_.join();
  if (!aborted_) co_await renderer_->close();
  co_await trials_.join();
}

Task<> RenderRole::abort() {
  if (held_.empty()) co_return;
  aborted_ = true;
  co_await renderer_->close();
}

// A slot is free once its page is captured, but results that wait for the database are bounded too.
int RenderRole::free_slots() const {
  const int concurrency = node_.settings->render.concurrency;
  return std::min(concurrency - rendering_, 4 * concurrency - static_cast<int>(held_.size()));
}

// While a slot is free, the last claim took all that there was, and new work announces itself.
void RenderRole::make_room(const std::function<void()>& release) {
  const bool was_full = free_slots() <= 0;
  release();
  if (was_full) node_.wakeups.signal(Topic::render).notify();
}

// This node renews, so it takes short leases: after a crash its pages are soon offered again.
Duration RenderRole::lease_length() const {
  return std::min<Duration>(node_.settings->render.lease, 15s);
}

Task<Polled> RenderRole::poll() {
  if (const auto wait = std::chrono::ceil<Duration>(node_.no_browser_until - Clock::now()); wait > 0ms)
    co_return Polled{false, wait};
  const int room = free_slots();
  Claims::Claimed claimed = co_await claims_.claim(room, lease_length());
  for (Lease& lease : claimed.leases) {
    ++rendering_;
    held_.push_back(lease.token);
    tasks_.spawn("render", work(std::move(lease)));
  }
  held_changed_.notify();
  // Slots that came free meanwhile woke nobody.
  if (std::cmp_equal(claimed.leases.size(), room)) claimed.next = 0ms;
  co_return Polled{!claimed.leases.empty(), claimed.next};
}

Task<Render> RenderRole::render(const Lease& lease) {
  const auto settings = node_.settings;
  // The settings may have changed since the target was stored.
  if (const auto key = settings->site.key(lease.url); std::holds_alternative<KeyRefusal>(key)) {
    co_return Render{.failure = RenderFailure{RenderFailure::Kind::rejected,
                                              std::string(describe(std::get<KeyRefusal>(key)))}};
  }
  co_await claims_.probe_before({lease});
  const Route* route = settings->site.route(lease.url);
  const bool record =
      settings->probe.interval > 0ms && (settings->probe.learn || !settings->probe.rules.empty());
  const Instant began = Clock::now();
  node_.metrics.renders_in_flight.Increment();
  Render result;
  try {
    result = co_await renderer_->render(
        {lease.url, settings->render.devices, route != nullptr ? route->wait_for : "", record});
  } catch (const std::exception& error) {
    result.failure = {RenderFailure::Kind::failed, error.what()};
  }
  node_.metrics.renders_in_flight.Decrement();
  node_.metrics.render_seconds.Observe(Seconds(Clock::now() - began).count());
  co_return result;
}

void RenderRole::note_no_browser(std::string_view cause) {
  node_.metrics.renders("failed").Increment();
  const Instant now = Clock::now();
  if (std::exchange(node_.no_browser_until, now + kWaitForBrowser) <= now)
    spdlog::warn("rendering waits for a browser: {}", cause);
}

Task<> RenderRole::work(Lease lease) {
  const LeaseToken token = lease.token;
  std::vector<Finished> finished(1);
  finished[0].render = co_await render(lease);
  finished[0].lease = std::move(lease);
  std::optional<std::string> no_browser;
  if (const Render& made = finished[0].render; made.no_browser && made.failure && !aborted_)
    note_no_browser(no_browser.emplace(one_line(made.failure->reason)));
  make_room([this] { --rendering_; });
  try {
    if (aborted_ || no_browser) {
      co_await node_.database.run(
          [&](storage::Connection& db) { storage::release_leases(db, {&token, 1}, no_browser); });
      node_.wakeups.announce(Topic::render);
    } else {
      const bool own_browser = node_.settings->render.engine == config::Engine::chromium;
      co_await completer_.complete(std::move(finished), own_browser ? &trials_ : nullptr);
    }
  } catch (const std::runtime_error& error) {
    spdlog::warn("a result was not stored, so its page will be rendered again: {}", error.what());
  }
  make_room([&] { held_.remove_if([&](const LeaseToken& held) { return held.secret == token.secret; }); });
  held_changed_.notify();
}

Task<> RenderRole::renew() {
  const auto idle = [this] { return held_.empty(); };
  for (;;) {
    co_await held_changed_.wait_until([&] { return !idle() || node_.loop.stopping(); }, Instant::max());
    if (idle()) co_return;
    if (co_await held_changed_.wait_until(idle, Clock::now() + lease_length() / 3)) continue;
    const std::vector<LeaseToken> tokens(held_.begin(), held_.end());
    const Duration length = lease_length();
    try {
      // The heartbeat shares this connection, and must not wait behind a row lock.
      co_await node_.control.run(
          [&](storage::Connection& db) { storage::renew_leases(db, tokens, length, storage::Locked::skip); });
    } catch (const std::runtime_error& error) {
      spdlog::debug("leases were not renewed: {}", error.what());
    }
  }
}

}  // namespace prerenderd
