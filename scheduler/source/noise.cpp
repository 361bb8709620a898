#include "scheduler/source/noise.h"

#include <algorithm>
#include <cmath>

namespace prerenderd {
namespace {

constexpr double kMemory = 64;      // probes
constexpr double kFewProbes = 7.5;  // what eight have faded to
constexpr double kNearlyAll = 0.9;

}  // namespace

bool suspect(const NoiseEvidence& evidence) {
  return evidence.differs_on_repeat ||
         (evidence.probes >= kFewProbes && evidence.differed >= kNearlyAll * evidence.probes);
}

NoiseEvidence observed(NoiseEvidence evidence, int probes, int differed) {
  if (probes <= 0) return evidence;
  // The same as adding them one at a time, so the size of a batch does not matter.
  const double kept = std::pow(1 - 1 / kMemory, probes);
  const double added = kMemory * (1 - kept);
  evidence.probes = evidence.probes * kept + added;
  evidence.differed = evidence.differed * kept + added * std::clamp(differed, 0, probes) / probes;
  return evidence;
}

}  // namespace prerenderd
