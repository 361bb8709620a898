#include "daemon/serve/checks.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace prerenderd::serve {
namespace {

constexpr Duration kWait = 500ms;
// Requests for a page that could not be checked do not all wait to find that out.
constexpr Duration kPostponement = 10s;
constexpr std::size_t kMaxChecks = 1000;

// A check takes the place of the source's next probe, which is then as far off as it would have been.
WallTime put_off(const Source& before, const Source& /*after*/, WallTime now) {
  return before.probed_at && before.due_at > *before.probed_at ? now + (before.due_at - *before.probed_at)
                                                               : before.due_at;
}

}  // namespace

Task<std::optional<Found>> Checks::check(UrlKey key, Device device) {
  const PageId id{key.id, device};
  if (node_.loop.stopping() || !node_.membership.database_up() ||
      (checks_.size() >= kMaxChecks && !checks_.contains(id))) {
    node_.metrics.checks("skipped").Increment();
    co_return std::nullopt;
  }
  const auto [place, first] = checks_.try_emplace(id, std::make_shared<Check>());
  const std::shared_ptr<Check> check = place->second;
  if (first) tasks_.spawn("check", run(std::move(key), device, check));
  co_await check->ended.wait_until([&] { return check->ended.generation() > 0; }, Clock::now() + kWait);
  if (!check->found) pages_.postpone_check(id, kPostponement);
  node_.metrics
      .checks(!check->found                       ? "skipped"
              : check->found->page.facts.outdated ? "changed"
                                                  : "unchanged")
      .Increment();
  co_return check->found;
}

Task<> Checks::run(UrlKey key, Device device, std::shared_ptr<Check> check) {
  // Memory does not hear of probes that found nothing, so the page may need no check after all.
  std::optional<Found> found = co_await pages_.look_up(key, device);
  if (found && !found->to_check.empty()) {
    const bool probed = co_await probe_all(found->to_check, kWait / 2);
    found = co_await pages_.look_up(key, device);
    if (!probed && found && !found->page.facts.outdated) found.reset();
  }
  check->found = std::move(found);
  checks_.erase({key.id, device});
  check->ended.notify();
}

Task<bool> Checks::probe_all(std::vector<SourceId> sources, Duration patience) {
  auto found = co_await database_.run(
      [sources](storage::Connection& db) { return storage::sources_by_id(db, sources); });
  if (!found) co_return false;
  std::vector<std::shared_ptr<std::optional<bool>>> answers;
  for (storage::DueSource& source : *found) {
    const auto [place, first] =
        probes_.try_emplace(source.identity.id, std::make_shared<std::optional<bool>>());
    answers.push_back(place->second);
    if (first) tasks_.spawn("check", probe(std::move(source), patience, answers.back()));
  }
  const auto all = [&](auto test) {
    return std::ranges::all_of(answers, [&](const auto& answer) { return test(*answer); });
  };
  co_await probe_ended_.wait_until([&] { return all([](auto& answer) { return answer.has_value(); }); },
                                   Instant::max());
  co_return co_await prober_.flush() && all([](auto& answer) { return *answer; });
}

Task<> Checks::probe(storage::DueSource source, Duration patience,
                     std::shared_ptr<std::optional<bool>> answered) {
  const SourceId id = source.identity.id;
  const std::string url = source.identity.request.url;
  const bool has_turn = co_await prober_.turn(url, Share::check, patience);
  bool done = false;
  try {
    done = has_turn &&
           co_await prober_.probe(std::move(source), {.reschedule = put_off, .timeout = kAsideTimeout});
  } catch (const std::runtime_error& error) {
    spdlog::debug("a check failed: {}", error.what());
  }
  *answered = done;
  probes_.erase(id);
  probe_ended_.notify();
  // The pass gives up a turn for it, which keeps the origin's rate.
  if (has_turn) co_await prober_.turn(url, Share::pass, kPostponement);
}

}  // namespace prerenderd::serve
