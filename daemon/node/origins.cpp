#include "daemon/node/origins.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "daemon/node/node.h"
#include "scheduler/pacing/pacer.h"
#include "scheduler/pacing/pushback.h"
#include "scheduler/url/url.h"
#include "storage/nodes.h"

namespace prerenderd {
namespace {

// Long enough that a high rate costs few statements, short enough that other nodes hardly wait.
constexpr Seconds kStretch = 100ms;

Clock::duration ticks(Seconds span) {
  return std::chrono::duration_cast<Clock::duration>(span);
}

}  // namespace

void address_to_site(const config::Settings& settings, http::Fetch& request) {
  const config::Settings* site = settings.site_of(request.url);
  Headers added = settings.origin_headers(request.url);
  for (const auto& one : added)
    std::erase_if(request.headers, [&](const auto& own) { return own.first == one.first; });
  std::ranges::move(added, std::back_inserter(request.headers));
  if (http::header(request.headers, "user-agent").empty())
    request.headers.emplace_back("user-agent", kUserAgent);
  if (http::header(request.headers, "accept-language").empty())
    request.headers.emplace_back("accept-language", settings.site_for(request.url).accept_language());
  if (site != nullptr) request.connect_to = site->connect_to.text();
}

struct Origins::Origin {
  // The stretch of a share's time that this node has reserved.
  struct Stretch {
    Pacer pacer;
    Instant until{};
    double rate = 0;
    bool reserving = false;
    Signal reserved;
  };
  std::array<Stretch, 3> shares;
  Pushback pushback;
  Instant paused_until{};
};

Origins::Origins(Node& node) : node_(node) {}
Origins::~Origins() = default;

Origins::Origin& Origins::origin(const std::string& name) {
  auto& known = origins_[name];
  if (!known) known = std::make_unique<Origin>();
  return *known;
}

Task<bool> Origins::turn(std::string name, Share share, Duration patience) {
  Origin& state = origin(name);
  Origin::Stretch& stretch = state.shares.at(static_cast<std::size_t>(share));
  // A check goes at once, on a turn that is up to a few spacings away.
  const bool early = share == Share::check;
  if (early && state.paused_until > Clock::now()) co_return false;
  if (early)
    patience = std::chrono::ceil<Duration>(
        kCheckBurst * spacing_for(node_.settings->probe.rate_per_second * share_of_rate(share)) + kStretch);
  const Instant deadline = Clock::now() + patience;
  while (!node_.loop.stopping()) {
    const Instant now = Clock::now();
    const double rate = node_.settings->probe.rate_per_second;
    if (std::exchange(stretch.rate, rate) != rate) stretch.pacer = {}, stretch.until = {};
    const Seconds spacing = spacing_for(rate * share_of_rate(share) / state.pushback.slowdown(now));
    const Instant slot = std::max(stretch.pacer.next(now), state.paused_until);
    if (slot > deadline) break;

    if (slot < stretch.until) {
      stretch.pacer.take(slot, spacing);
      if (slot > now && !early && !co_await node_.loop.sleep_until(slot)) break;
      if (state.paused_until <= slot) co_return true;
    } else if (stretch.reserving) {
      co_await stretch.reserved.wait(stretch.reserved.generation(), deadline);
    } else {
      const storage::ShareRequest request{name, static_cast<int>(share), rate,
                                          spacing * std::max(1.0, std::floor(kStretch / spacing)),
                                          std::chrono::ceil<Duration>(deadline - now)};
      std::optional<Seconds> wait;
      std::exception_ptr failure;
      stretch.reserving = true;
      try {
        wait = co_await node_.control.run(
            [&](storage::Connection& db) { return storage::reserve_share(db, request); });
      } catch (...) {
        failure = std::current_exception();
      }
      stretch.reserving = false;
      stretch.reserved.notify();
      if (failure) std::rethrow_exception(failure);
      if (!wait) break;
      const Instant begins = Clock::now() + ticks(std::max(*wait, Seconds(0)));
      stretch.pacer.not_before(begins);
      stretch.until = begins + ticks(request.length - spacing / 2);
    }
  }
  co_return false;
}

Task<http::Fetched> Origins::fetch(http::Fetch request) {
  const std::string name(origin_of(request.url));
  address_to_site(*node_.settings, request);

  http::Fetched answer = co_await node_.client.fetch(std::move(request));
  const bool timed_out = answer.failure == http::Fetched::Failure::timeout;
  if (!Pushback::pushes_back(answer.status, timed_out)) co_return answer;

  node_.metrics.probe_pushbacks.Increment();
  Origin& state = origin(name);
  const auto retry_after = parse_retry_after(http::header(answer.headers, "retry-after"), wall_now());
  const Duration pause = state.pushback.record(answer.status, timed_out, retry_after, Clock::now());
  if (pause > 0ms) {
    state.paused_until = std::max(state.paused_until, Clock::now() + pause);
    try {
      co_await node_.control.run([&](storage::Connection& db) { storage::pause_origin(db, name, pause); });
    } catch (const std::runtime_error& error) {
      spdlog::debug("other nodes were not told to leave {} alone: {}", name, error.what());
    }
  }
  co_return answer;
}

}  // namespace prerenderd
