#include "scheduler/source/value_order.h"

#include <algorithm>
#include <cmath>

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

}  // namespace prerenderd
