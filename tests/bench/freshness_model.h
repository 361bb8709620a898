#pragma once

// A site whose pages change and are requested at random, and the policies that keep it fresh.
// Times are days on a virtual clock. A page has one source, and is rendered the moment a change is seen.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "scheduler/pacing/pacer.h"
#include "scheduler/source/value_order.h"

namespace prerenderd::freshness {

inline constexpr std::size_t kPages = 20'000;
inline constexpr double kDays = 28;
inline constexpr double kScoredFrom = 14;
inline constexpr Seconds kDay = 24h;
inline constexpr Seconds kPass = 9h;
inline constexpr Seconds kProbeInterval = 15min;
inline constexpr std::size_t kSample = 2'000;

struct Workload {
  const char* name;
  double demand_sigma;
  double changed_in_one_night = 0;
};

struct Page {
  SourceEstimate truth;
  std::vector<double> changes;
  std::vector<double> requests;
};
using Site = std::vector<Page>;

inline std::vector<double> poisson_times(double rate, std::mt19937_64& random) {
  std::exponential_distribution<double> gap(rate);
  std::vector<double> times;
  double time = 0;
  while ((time += gap(random)) < kDays) times.push_back(time);
  return times;
}

inline Site make_site(const Workload& workload, std::uint64_t seed) {
  constexpr double kNight = 21.1;
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  const double sigma = workload.demand_sigma;
  Site site(kPages);
  for (Page& page : site) {
    page.truth.rate = 0.08 * std::exp(1.5 * normal(random));
    page.truth.demand = 4 * std::exp(sigma * normal(random) - sigma * sigma / 2);
    page.changes = poisson_times(page.truth.rate, random);
    page.requests = poisson_times(page.truth.demand, random);
    if (std::bernoulli_distribution(workload.changed_in_one_night)(random)) {
      page.changes.insert(std::ranges::upper_bound(page.changes, kNight), kNight);
    }
  }
  return site;
}

// Of the scored days.
struct Score {
  double requests = 0;
  double outdated = 0;
  double renders = 0;
  double probes = 0;
  double longest_wait = 0;
  double checked = 0;  // requests that waited for a probe

  double outdated_share() const { return outdated / requests; }
};

// Plays a site's changes and requests against the times at which a policy looks at each page.
class Run {
 public:
  Run(const Site& site, Score& score) : site_(site), score_(score), states_(site.size()) {}

  void render(std::size_t page, double now) {
    catch_up(page, now);
    if (now >= kScoredFrom) ++score_.renders;
  }

  // True if the page had changed.
  bool probe(std::size_t page, double now) {
    const bool changed = catch_up(page, now);
    if (now >= kScoredFrom) {
      ++score_.probes;
      score_.renders += changed ? 1 : 0;
    }
    return changed;
  }

  // What demand_now() in the schema gives.
  double faded_requests(std::size_t page, double now) {
    serve_until(page, now);
    return states_[page].faded(now);
  }

  double looked_at(std::size_t page) const { return states_[page].looked_at; }

  void finish() {
    for (std::size_t page = 0; page < site_.size(); ++page) catch_up(page, kDays);
  }

 private:
  struct State {
    std::size_t changes_shown = 0;
    std::size_t requests_served = 0;
    double looked_at = 0;
    double demand = 0;
    double asked_at = 0;

    double faded(double now) const { return demand * std::exp((asked_at - now) / 7); }
  };

  bool outdated(std::size_t page, double now) const {
    const std::size_t shown = states_[page].changes_shown;
    return shown < site_[page].changes.size() && site_[page].changes[shown] <= now;
  }

  void serve_until(std::size_t page, double now) {
    State& state = states_[page];
    const std::vector<double>& requests = site_[page].requests;
    while (state.requests_served < requests.size() && requests[state.requests_served] <= now) {
      const double time = requests[state.requests_served++];
      state.demand = state.faded(time) + 1;
      state.asked_at = time;
      if (time < kScoredFrom) continue;
      ++score_.requests;
      score_.outdated += outdated(page, time) ? 1 : 0;
    }
  }

  bool catch_up(std::size_t page, double now) {
    serve_until(page, now);
    State& state = states_[page];
    const bool changed = outdated(page, now);
    while (outdated(page, now)) ++state.changes_shown;
    score_.longest_wait = std::max(score_.longest_wait, now - state.looked_at);
    state.looked_at = now;
    return changed;
  }

  const Site& site_;
  Score& score_;
  std::vector<State> states_;
};

// Calls `act(n, now)` at even steps, kPages times in each `period`.
template <class Act>
void each_step(Seconds period, Act act) {
  const double step = period / kDay / kPages;
  for (std::size_t n = 0; static_cast<double>(n) * step < kDays; ++n) act(n, static_cast<double>(n) * step);
}

inline void timer(const Site& site, Score& score) {
  Run run(site, score);
  each_step(48h, [&](std::size_t n, double now) { run.render(n % kPages, now); });
  run.finish();
}

inline void plain_sweep(const Site& site, Score& score) {
  Run run(site, score);
  each_step(kPass, [&](std::size_t n, double now) { run.probe(n % kPages, now); });
  run.finish();
}

// As the daemon does it: one threshold per pass from a random sample, and a due time that is set only
// when its source is probed. A turn at which nothing is due is lost. A check spends a turn of the pass, and
// checks together get half of the origin's rate, of which the pass has four fifths.
class ValueOrder {
 public:
  ValueOrder(const Site& site, Score& score, bool knows_rates, double check_above)
      : site_(site), score_(score), run_(site, score), knows_rates_(knows_rates), check_above_(check_above) {
    for (std::size_t page = 0; page < kPages; ++page) {
      due_.emplace(0, page);
      if (check_above >= 1) continue;
      for (const double time : site[page].requests) requests_.emplace_back(time, page);
    }
    std::ranges::sort(requests_, std::greater());
  }

  void play() {
    std::mt19937_64 random(site_.size());
    std::vector<SourceEstimate> sample(kSample);
    each_step(kPass, [&](std::size_t n, double now) {
      for (; !requests_.empty() && requests_.back().first <= now; requests_.pop_back())
        check(requests_.back().second, requests_.back().first);
      if (n % kPages == 0) {
        for (SourceEstimate& source : sample) source = estimate(random() % kPages, now);
        threshold_ =
            calibrate(sample, kPages, kPages / kPass.count(), kProbeInterval, longest_spacing(kPass));
      }
      if (turns_owed_ > 0) {
        --turns_owed_;
      } else if (due_.begin()->first <= now) {
        const std::size_t page = due_.begin()->second;
        probe(page, now);
        const auto [demand, rate] = estimate(page, now);
        schedule(page, now + probe_spacing(demand, rate, threshold_, kProbeInterval, longest_spacing(kPass)) /
                                 kDay);
      }
    });
    run_.finish();
  }

 private:
  SourceEstimate estimate(std::size_t page, double now) {
    if (knows_rates_) return site_[page].truth;
    return {demand_rate(run_.faded_requests(page, now)), change_rate(evidence_[page])};
  }

  void probe(std::size_t page, double now) {
    const Seconds since = (now - run_.looked_at(page)) * kDay;
    evidence_[page] = after_probe(evidence_[page], since, run_.probe(page, now));
  }

  void schedule(std::size_t page, double at) {
    due_.erase({std::exchange(due_at_[page], at), page});
    due_.emplace(at, page);
  }

  void check(std::size_t page, double asked_at) {
    const double spacing = kPass / kDay / kPages * 0.8 / 0.5;
    const double now = std::nextafter(asked_at, 0.0);  // just before the request is answered
    const double looked_at = run_.looked_at(page);
    const std::array source{Exposure{change_rate(evidence_[page]), (now - looked_at) * kDay}};
    if (sources_to_check(source, check_above_).empty() || checks_free_at_ > now + kCheckBurst * spacing)
      return;
    checks_free_at_ = std::max(checks_free_at_, now) + spacing;
    ++turns_owed_;
    score_.checked += now >= kScoredFrom ? 1 : 0;
    probe(page, now);
    schedule(page, now + std::max(due_at_[page] - looked_at, 0.0));
  }

  const Site& site_;
  Score& score_;
  Run run_;
  bool knows_rates_;
  double check_above_;
  std::vector<ChangeEvidence> evidence_{kPages};
  std::vector<double> due_at_ = std::vector<double>(kPages);
  std::set<std::pair<double, std::size_t>> due_;
  std::vector<std::pair<double, std::size_t>> requests_;  // the next is last
  double threshold_ = 0;
  double checks_free_at_ = 0;
  int turns_owed_ = 0;
};

}  // namespace prerenderd::freshness
