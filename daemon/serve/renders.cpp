#include "daemon/serve/renders.h"

namespace prerenderd::serve {
namespace {

// Bounds the delay after a lost notification.
constexpr Duration kLookAgain = 500ms;
constexpr Duration kRecount = 5s;

// A lease on a page that has a snapshot may predate the change, and must then be followed by another.
bool in_hand(const storage::RenderState& state) {
  return state.awaited && !(state.leased && state.rendered_at);
}

int own_renderers(const config::Settings& settings) {
  const bool renders =
      settings.has_role(config::Role::render) && settings.render.engine != config::Engine::none;
  return renders ? settings.render.concurrency : 0;
}

bool renders_stand_still(const Node& node) {
  return node.membership.paused() ||
         Clock::now() < std::max(node.no_browser_until, node.membership.claims_resume_at());
}

}  // namespace

Renders::Renders(Node& node, TimedDatabase& database, Pages& pages)
    : node_(node), database_(database), pages_(pages), watchers_(node.loop) {}

Task<bool> Renders::request(const UrlKey& key, const std::optional<storage::RenderState>& state) {
  if (!state) {
    if (!co_await discover(key)) co_return false;
  } else if (state->backing_off || (!in_hand(*state) && !co_await await(key.id))) {
    co_return false;
  }
  const auto settings = node_.settings;
  if (settings->serve.on_miss == config::OnMiss::origin || settings->serve.wait == 0s ||
      renders_stand_still(node_)) {
    co_return false;
  }
  if (state && state->leased) co_return true;
  const auto queue =
      co_await database_.run([id = key.id](storage::Connection& db) { return storage::queueing_of(db, id); });
  if (!queue) co_return false;
  pace_.saw(*queue, own_renderers(*settings));
  co_return pace_.ready_within(*queue, settings->serve.wait);
}

Task<bool> Renders::await(TargetId target) {
  const auto done = co_await database_.run([target](storage::Connection& db) {
    storage::await_target(db, target);
    return true;
  });
  node_.wakeups.announce(Topic::render);
  co_return done.has_value();
}

Task<bool> Renders::discover(const UrlKey& key) {
  const auto limits = node_.settings->serve.discovered;
  pace_.saw({}, own_renderers(*node_.settings));
  if (!budget_.take(Clock::now(), limits.rate_per_second, pace_.renders_per_second())) {
    node_.metrics.discovered("rate_limited").Increment();
    co_return false;
  }
  if (!counted_at_ || Clock::now() - *counted_at_ > kRecount) {
    const int before = unlisted_;
    const Instant began = Clock::now();
    const auto count = co_await database_.run(
        [limit = limits.max](storage::Connection& db) { return storage::count_unlisted(db, limit); });
    if (!count) co_return false;
    if (!counted_at_ || *counted_at_ < began) {
      unlisted_ += *count - before;
      counted_at_ = Clock::now();
    }
  }
  if (unlisted_ + discovering_ >= limits.max) {
    budget_.give_back();
    node_.metrics.discovered("full").Increment();
    co_return false;
  }

  ++discovering_;
  const auto created =
      co_await database_.run([key](storage::Connection& db) { return storage::discover_target(db, key); });
  --discovering_;
  if (created == true) {
    ++unlisted_;
    node_.metrics.discovered("created").Increment();
    node_.wakeups.announce(Topic::render);
  } else {
    budget_.give_back();
  }
  co_return created.has_value();
}

Task<Page> Renders::wait(const UrlKey& key, Device device, Found before, const http::Request& request,
                         Instant deadline) {
  if (node_.loop.stopping()) co_return before.page;
  const auto [place, first] = parties_.try_emplace({key.id, device});
  if (first) place->second = std::make_shared<Party>(before.page);
  const std::shared_ptr<Party> party = place->second;
  ++party->requests;
  if (first) watchers_.spawn("waiting for a render", watch(key, device, before.render, party));

  const http::Request::Watch leaving(request, party->ended);
  co_await party->ended.wait_until([&] { return party->over || request.client_left(); }, deadline);
  if (--party->requests == 0) party->news.notify();
  // The party may have last looked before this request did.
  co_return before.page.facts.withheld && party->page.facts.outdated ? before.page : party->page;
}

Task<> Renders::watch(UrlKey key, Device device, std::optional<storage::RenderState> before,
                      std::shared_ptr<Party> party) {
  const storage::RenderState start = before.value_or(storage::RenderState{});
  while (party->requests > 0 && !party->over) {
    const auto seen = party->news.generation();
    const std::optional<Found> found = co_await pages_.look_up(key, device);
    if (!found) break;
    if (found->overtaken) continue;
    party->page = found->page;
    if (!found->render) break;

    const storage::RenderState& now = *found->render;
    const bool rendered = now.rendered_at != start.rendered_at;
    if (decide(found->page.facts, Clock::now(), true) != Freshness::render) {
      if (rendered && now.recent_render) pace_.saw_render(*now.recent_render);
      break;
    }
    const bool failed = now.backing_off || (now.failed_at && now.failed_at != start.failed_at);
    if (failed || (rendered && !found->page.snapshot) || (renders_stand_still(node_) && !now.leased)) break;
    // A render that began before the change has ended, and left the page outdated.
    if (!now.awaited && !now.leased && !co_await await(key.id)) break;
    co_await party->news.wait(seen, Clock::now() + kLookAgain);
  }
  parties_.erase({key.id, device});
  party->over = true;
  party->ended.notify();
}

void Renders::changed(const std::span<const TargetId>* targets) {
  if (targets == nullptr) {
    for (const auto& [id, party] : parties_) party->news.notify();
    return;
  }
  for (const TargetId target : *targets) {
    for (auto at = parties_.lower_bound({target}); at != parties_.end() && at->first.target == target; ++at) {
      at->second->news.notify();
    }
  }
}

Task<> Renders::stop() {
  for (const auto& [id, party] : parties_) {
    party->over = true;
    party->news.notify();
    party->ended.notify();
  }
  return watchers_.join();
}

}  // namespace prerenderd::serve
