#include "daemon/probe/routine_pass.h"

#include <list>

#include "daemon/probe/pass.h"
#include "scheduler/pacing/pacer.h"

namespace prerenderd {
namespace {

using Sources = std::optional<std::vector<storage::DueSource>>;

// What the lanes of one pass share.
struct Progress {
  std::int64_t total = 0;
  std::int64_t probed = 0;
  std::size_t unfinished_lanes = 0;
  Instant noted_at{};
  Signal finished;
};

// One origin's part of a routine pass. If the rate covers every source each interval, or the order is
// "sweep", it takes what was due at the start. Otherwise it makes as many probes as there are sources,
// each when its worth has reached the threshold.
class Lane : public Feed {
 public:
  Lane(Node& node, std::string origin, const storage::OriginSample& sample, WallTime started_at,
       Progress& progress)
      : node_(node),
        origin_(std::move(origin)),
        progress_(progress),
        horizon_(started_at),
        total_(sample.total) {
    const auto& probe = node.settings->probe;
    const double rate = probe.rate_per_second * share_of_rate(Share::pass);
    shortest_ = probe.interval;
    longest_ =
        std::clamp<Seconds>(longest_spacing(spacing_for(rate) * total_), shortest_, std::chrono::days(3650));
    if (probe.order == config::ProbeOrder::value)
      threshold_ = calibrate(sample.estimates, total_, rate, shortest_, longest_);
  }

  void resume_at(double share_done) {
    taken_ = static_cast<std::size_t>(share_done * static_cast<double>(total_));
  }

  Task<Sources> next(std::size_t limit) override {
    if (finished_ && progress_.unfinished_lanes == 0) co_return std::nullopt;
    if (threshold_ > 0 && !finished_) limit = std::min(limit, total_ - std::min(total_, taken_));
    const bool note = Clock::now() - progress_.noted_at > 1s;
    if (note) progress_.noted_at = Clock::now();
    Sources sources = co_await node_.database.run(
        [&, total = progress_.total, probed = progress_.probed](storage::Connection& db) {
          if (note) storage::note_progress(db, total, probed);
          if (auto hinted = storage::take_hinted_sources(db, origin_, limit); !hinted.empty())
            return Sources(std::move(hinted));
          return storage::next_due_sources(
              db, origin_, threshold_ > 0 ? std::nullopt : std::optional(horizon_), cursor_, limit);
        });
    if (sources) co_return sources;

    if (!finished_ && (threshold_ == 0 || taken_ >= total_)) {
      finished_ = true;
      if (--progress_.unfinished_lanes == 0) progress_.finished.notify();
    }
    // An origin with few sources must not wait for one with millions: it goes round again.
    co_await progress_.finished.wait_until([this] { return progress_.unfinished_lanes == 0; },
                                           Clock::now() + 1s);
    if (finished_ && Clock::now() - round_began_ >= shortest_) {
      horizon_ += std::chrono::floor<Duration>(Clock::now() - std::exchange(round_began_, Clock::now()));
    }
    co_return std::vector<storage::DueSource>{};
  }

  ProbeOptions options_for(const storage::DueSource& source) override {
    ++taken_;
    if (!finished_) ++progress_.probed;
    if (threshold_ == 0) {
      return {.reschedule = [after = horizon_ + 1ms](const SourceState&, WallTime now) {
        return std::max(now, after);
      }};
    }
    return {.reschedule = [demand = demand_rate(source.demand), threshold = threshold_, shortest = shortest_,
                           longest = longest_](const SourceState& state, WallTime now) {
      return now + std::chrono::ceil<Duration>(
                       probe_spacing(demand, change_rate(state.evidence), threshold, shortest, longest));
    }};
  }

 private:
  Node& node_;
  std::string origin_;
  Progress& progress_;
  WallTime horizon_;
  std::size_t total_;
  Instant round_began_ = Clock::now();
  Seconds shortest_{};
  Seconds longest_{};
  double threshold_ = 0;
  storage::DueCursor cursor_;
  std::size_t taken_ = 0;
  bool finished_ = false;
};

class Hinted : public Feed {
 public:
  Hinted(Node& node, std::string origin) : node_(node), origin_(std::move(origin)) {}

  Task<Sources> next(std::size_t limit) override {
    auto sources = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::take_hinted_sources(db, origin_, limit); });
    co_return sources.empty() ? std::nullopt : Sources(std::move(sources));
  }
  ProbeOptions options_for(const storage::DueSource& /*source*/) override {
    return {.reschedule = [](const SourceState&, WallTime now) { return now; }};
  }

 private:
  Node& node_;
  std::string origin_;
};

// One lane that stops short stops them all; the pass is then resumed.
Task<> run_lane(Node& node, Prober& prober, Lane& lane, const std::function<bool()>& go_on, bool& whole) {
  try {
    if (!co_await run_pass(node, prober, lane, Share::pass, [&] { return whole && go_on(); })) whole = false;
  } catch (...) {
    whole = false;
    if (node.membership.database_up()) throw;
  }
}

}  // namespace

Task<bool> run_routine_pass(Node& node, Prober& prober, WallTime started_at, std::int64_t probed,
                            std::function<bool()> go_on) {
  Progress progress{.probed = probed};
  std::list<Lane> lanes;
  for (const std::string& origin : node.settings->probed_origins()) {
    const auto sample = co_await node.database.run(
        [&](storage::Connection& db) { return storage::sample_sources(db, origin); });
    if (sample.total == 0) continue;
    lanes.emplace_back(node, origin, sample, started_at, progress);
    progress.total += static_cast<std::int64_t>(sample.total);
  }
  progress.unfinished_lanes = lanes.size();

  bool whole = true;
  TaskGroup running(node.loop);
  for (Lane& lane : lanes) {
    lane.resume_at(static_cast<double>(probed) / static_cast<double>(progress.total));
    running.spawn("pass", run_lane(node, prober, lane, go_on, whole));
  }
  co_await running.join();
  co_await node.database.run(
      [&](storage::Connection& db) { storage::note_progress(db, progress.total, progress.probed); });
  co_return whole;
}

Task<> probe_hinted(Node& node, Prober& prober, std::function<bool()> go_on) {
  for (const std::string& origin : node.settings->probed_origins()) {
    Hinted feed(node, origin);
    co_await run_pass(node, prober, feed, Share::pass, go_on);
  }
}

}  // namespace prerenderd
