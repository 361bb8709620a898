#include "daemon/probe/routine_pass.h"

#include <list>

#include "daemon/probe/pass.h"
#include "scheduler/pacing/pacer.h"

namespace prerenderd {
namespace {

using Sources = std::optional<std::vector<storage::DueSource>>;

// What the feeds of one pass share.
struct Progress {
  WallTime resumed_at{};  // by the database's clock
  std::int64_t total = 0;
  std::int64_t probed = 0;
  std::size_t unfinished = 0;
  Instant noted_at{};
  Signal finished;
};

// One origin's part of a routine pass. If the rate covers every source each interval, or the order is
// "sweep", it takes what was due at the start. Otherwise it makes as many probes as there are sources,
// each when its worth has reached the threshold. A metered origin is always in value order, on its budget,
// but takes only what was due at the start, or the pass would last for half a day.
class OriginFeed : public Feed {
 public:
  OriginFeed(Node& node, std::string origin, Reach reach, const storage::OriginSample& sample,
             WallTime started_at, Progress& progress)
      : node_(node),
        origin_(std::move(origin)),
        progress_(progress),
        horizon_(started_at),
        total_(sample.total) {
    const auto& probe = node.settings->probe;
    const bool metered = reach == Reach::metered;
    const double rate = metered ? static_cast<double>(daily_probes(total_)) / Seconds(24h).count()
                                : probe.rate_per_second * share_of_rate(Share::pass);
    shortest_ = probe.interval;
    longest_ =
        std::clamp<Seconds>(longest_spacing(spacing_for(rate) * total_), shortest_, std::chrono::days(3650));
    if (probe.order == config::ProbeOrder::value || metered)
      threshold_ = calibrate(sample.estimates, total_, rate, shortest_, longest_);
    counted_ = threshold_ > 0 && !metered;
  }

  void resume_at(double share_done) {
    taken_ = static_cast<std::size_t>(share_done * static_cast<double>(total_));
  }

  Task<Sources> next(std::size_t limit) override {
    if (finished_ && progress_.unfinished == 0) co_return std::nullopt;
    if (counted_ && !finished_) limit = std::min(limit, total_ - std::min(total_, taken_));
    const bool note = Clock::now() - progress_.noted_at > 1s;
    if (note) progress_.noted_at = Clock::now();
    Sources sources = co_await node_.database.run(
        [&, total = progress_.total, probed = progress_.probed](storage::Connection& db) {
          if (note) storage::note_progress(db, total, probed);
          return take(db, limit);
        });
    if (sources) co_return sources;

    if (!finished_ && (!counted_ || taken_ >= total_)) {
      finished_ = true;
      if (--progress_.unfinished == 0) progress_.finished.notify();
    }
    // An origin with few sources must not wait for one with millions: it goes round again.
    co_await progress_.finished.wait_until([this] { return progress_.unfinished == 0; }, Clock::now() + 1s);
    if (finished_ && Clock::now() - round_began_ >= shortest_) {
      round_began_ = Clock::now();
      horizon_ =
          std::max(horizon_, progress_.resumed_at + std::chrono::floor<Duration>(round_began_ - resumed_));
    }
    co_return std::vector<storage::DueSource>{};
  }

  ProbeOptions options_for(const storage::DueSource& source) override {
    ++taken_;
    if (!finished_) ++progress_.probed;
    if (threshold_ == 0) {
      return {.reschedule = [after = horizon_ + 1ms](const Source&, const Source&, WallTime now) {
        return std::max(now, after);
      }};
    }
    return {.reschedule = [demand = demand_rate(source.demand), threshold = threshold_, shortest = shortest_,
                           longest = longest_](const Source&, const Source& probed, WallTime now) {
      return now + std::chrono::ceil<Duration>(
                       probe_spacing(demand, change_rate(probed.evidence), threshold, shortest, longest));
    }};
  }

 private:
  // After a first fill, sources that never had a turn are most of all. Each of them has just been read by a
  // render, so they get what room the others leave, and never less than a quarter.
  Sources take(storage::Connection& db, std::size_t limit) {
    if (auto urgent = storage::take_urgent_sources(db, origin_, limit); !urgent.empty()) return urgent;
    const auto horizon = counted_ ? std::nullopt : std::optional(horizon_);
    Sources sources = storage::next_due_sources(db, origin_, horizon, routine_, limit - limit / 4);
    Sources first =
        storage::next_due_sources(db, origin_, horizon, first_, limit - (sources ? sources->size() : 0));
    if (!sources) return first;
    if (first) std::ranges::move(*first, std::back_inserter(*sources));
    return sources;
  }

  Node& node_;
  std::string origin_;
  Progress& progress_;
  WallTime horizon_;
  std::size_t total_;
  Instant resumed_ = Clock::now();
  Instant round_began_ = resumed_;
  Seconds shortest_{};
  Seconds longest_{};
  double threshold_ = 0;
  bool counted_ = false;  // it ends after as many probes as there are sources
  storage::DueCursor routine_;
  storage::DueCursor first_{ProbeLane::first};
  std::size_t taken_ = 0;
  bool finished_ = false;
};

class UrgentFeed : public Feed {
 public:
  UrgentFeed(Node& node, std::string origin) : node_(node), origin_(std::move(origin)) {}

  Task<Sources> next(std::size_t limit) override {
    auto sources = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::take_urgent_sources(db, origin_, limit); });
    co_return sources.empty() ? std::nullopt : Sources(std::move(sources));
  }
  ProbeOptions options_for(const storage::DueSource& /*source*/) override {
    return {.reschedule = [](const Source&, const Source&, WallTime now) { return now; }};
  }

 private:
  Node& node_;
  std::string origin_;
};

// One feed that stops short stops them all; the pass is then resumed.
Task<> run_feed(Node& node, Prober& prober, OriginFeed& feed, const std::function<bool()>& go_on,
                bool& whole) {
  try {
    if (!co_await run_pass(node, prober, feed, Share::pass, [&] { return whole && go_on(); })) whole = false;
  } catch (...) {
    whole = false;
    if (node.membership.database_up()) throw;
  }
}

}  // namespace

Task<bool> run_routine_pass(Node& node, Prober& prober, const storage::SweepState& state,
                            std::function<bool()> go_on) {
  Progress progress{.resumed_at = state.now, .probed = state.probed};
  const Reaches reaches = reaches_of(*node.settings);
  std::vector<std::string> metered;
  std::list<OriginFeed> feeds;
  for (const storage::SweptOrigin& swept : state.origins) {
    const std::string& origin = swept.name;
    const Reach reach = reaches.of(origin);
    if (reach == Reach::metered) metered.push_back(origin);
    const auto sample = co_await node.database.run([&](storage::Connection& db) {
      auto taken = storage::sample_sources(db, origin);
      if (reach == Reach::metered) storage::set_budget(db, origin, taken.total);
      return taken;
    });
    if (sample.total == 0) continue;
    feeds.emplace_back(node, origin, reach, sample, *state.started_at, progress);
    progress.total += static_cast<std::int64_t>(sample.total);
  }
  co_await node.database.run([&](storage::Connection& db) { storage::forget_budgets(db, metered); });
  progress.unfinished = feeds.size();

  bool whole = true;
  TaskGroup running(node.loop);
  for (OriginFeed& feed : feeds) {
    feed.resume_at(static_cast<double>(state.probed) / static_cast<double>(progress.total));
    running.spawn("pass", run_feed(node, prober, feed, go_on, whole));
  }
  co_await running.join();
  co_await node.database.run(
      [&](storage::Connection& db) { storage::note_progress(db, progress.total, progress.probed); });
  co_return whole;
}

Task<> probe_urgent(Node& node, Prober& prober, std::string origin, std::function<bool()> go_on) {
  UrgentFeed feed(node, std::move(origin));
  co_await run_pass(node, prober, feed, Share::pass, std::move(go_on));
}

}  // namespace prerenderd
