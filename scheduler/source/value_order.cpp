#include "scheduler/source/value_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace prerenderd {
namespace {

constexpr Seconds kDay = 24h;
constexpr double kChangeMemoryDays = 60;
constexpr double kDemandMemoryDays = 7;  // as in demand_now()

// Weak priors: a new source is taken to change about weekly, and any page may yet be asked for.
constexpr double kPriorChanges = 0.5;
constexpr double kPriorDays = 3;
constexpr double kPriorRequests = 0.5;

// Solves 1 - e^(-x)(1 + x) = share, which is x - ln(1 + x) = -ln(1 - share), by Newton's method.
double changes_until(double share) {
  const double goal = -std::log1p(-share);
  double x = goal + std::sqrt(2 * goal);
  if (x < 1e-6) return x;
  for (int step = 0; step < 3; ++step) x -= (x - std::log1p(x) - goal) * (1 + x) / x;
  return x;
}

// Changes come at random, so the chance of at least one is 1 - e^(-expected).
double changes_for(double chance) {
  return -std::log1p(-chance);
}

double expected_changes(std::span<const Exposure> sources) {
  double expected = 0;
  for (const Exposure& source : sources) expected += source.rate * (source.age / kDay);
  return expected;
}

}  // namespace

ChangeEvidence after_probe(ChangeEvidence evidence, Seconds since_last_probe, bool changed) {
  const double days = std::max(since_last_probe / kDay, 0.0);
  const double kept = std::exp(-days / kChangeMemoryDays);
  // A probe sees several changes as one, so it counts for as many as are likely.
  const double expected = std::clamp(change_rate(evidence) * days, 1e-9, 3.0);
  const double seen = changed ? expected / -std::expm1(-expected) : 0;
  return {evidence.changes * kept + seen, evidence.exposure_days * kept + days};
}

double change_rate(ChangeEvidence evidence) {
  return (evidence.changes + kPriorChanges) / (evidence.exposure_days + kPriorDays);
}

double demand_rate(double faded_requests) {
  return (std::max(faded_requests, 0.0) + kPriorRequests) / kDemandMemoryDays;
}

Seconds probe_spacing(double demand, double rate, double threshold, Seconds shortest, Seconds longest) {
  longest = std::max(shortest, longest);
  if (threshold <= 0) return shortest;
  // A probe is never worth more than m/r.
  const double share = threshold * rate / demand;
  if (share > 0 && share < 1) return std::clamp(changes_until(share) / rate * kDay, shortest, longest);
  return longest;
}

double calibrate(std::span<const SourceEstimate> sample, std::size_t total_sources, double probes_per_second,
                 Seconds shortest, Seconds longest) {
  const auto sources = static_cast<double>(total_sources);
  if (sample.empty() || sources <= probes_per_second * shortest.count()) return 0;
  const double allowed = probes_per_second * static_cast<double>(sample.size()) / sources;
  // Use falls as the threshold rises, so bisect its exponent.
  double low = -18;
  double high = 18;
  for (int step = 0; step < 18; ++step) {
    const double middle = (low + high) / 2;
    const double threshold = std::pow(10, middle);
    double used = 0;
    for (const SourceEstimate& source : sample) {
      used += 1 / probe_spacing(source.demand, source.rate, threshold, shortest, longest).count();
    }
    (used > allowed ? low : high) = middle;
  }
  return std::pow(10, high);
}

bool canary_trips(int compared, int changed, double threshold, std::optional<Duration> since_last_trip,
                  Duration hold_off) {
  constexpr int kLeastCompared = 50;
  if (compared < kLeastCompared || (since_last_trip && *since_last_trip < hold_off)) return false;
  return static_cast<double>(changed) / compared > threshold;
}

Seconds time_until_check(std::span<const Exposure> sources, double chance) {
  constexpr Seconds kNever = 3650 * kDay;
  double rate = 0;
  for (const Exposure& source : sources) rate += source.rate;
  if (chance >= 1 || rate <= 0) return kNever;
  return std::min((changes_for(chance) - expected_changes(sources)) / rate * kDay, kNever);
}

std::vector<std::size_t> sources_to_check(std::span<const Exposure> sources, double chance) {
  if (time_until_check(sources, chance) > Seconds{}) return {};
  std::vector<std::size_t> order(sources.size());
  std::iota(order.begin(), order.end(), 0);
  const auto expected = [&](std::size_t index) { return expected_changes(sources.subspan(index, 1)); };
  std::ranges::sort(order, std::greater(), expected);
  double left = 0;
  while (order.size() > 1 && (left += expected(order.back())) <= changes_for(chance / 2)) order.pop_back();
  return order;
}

}  // namespace prerenderd
