#include <cmath>
#include <random>

#include "scheduler/source/value_order.h"
#include "support/catch.h"

namespace prerenderd {
namespace {

TEST_CASE("a canary needs a sample, a share past the threshold and no recent trip", "[probe]") {
  CHECK(canary_trips(50, 6, 0.1, std::nullopt, 1h));
  CHECK_FALSE(canary_trips(50, 5, 0.1, std::nullopt, 1h));
  CHECK_FALSE(canary_trips(49, 49, 0.1, std::nullopt, 1h));
  CHECK_FALSE(canary_trips(500, 500, 0.1, 59min, 1h));
  CHECK(canary_trips(500, 500, 0.1, 1h, 1h));
}

TEST_CASE("the change rate is learned, and follows a source that calms down", "[probe]") {
  const double rate = GENERATE(0.5, 2.0);
  std::mt19937 random(1);
  std::bernoulli_distribution changed(1 - std::exp(-rate / 2));
  ChangeEvidence evidence;
  for (int i = 0; i < 600; ++i) evidence = after_probe(evidence, 12h, changed(random));
  CHECK(change_rate(evidence) == Approx(rate).epsilon(0.3));
  for (int i = 0; i < 600; ++i) evidence = after_probe(evidence, 12h, false);
  CHECK(change_rate(evidence) < 0.05);
  CHECK(change_rate(evidence) > 0);
}

TEST_CASE("demand is per day, and never nothing", "[probe]") {
  CHECK(demand_rate(700) == Approx(100).epsilon(0.01));
  CHECK(demand_rate(0) > 0);
}

TEST_CASE("a source is due when its probe is worth the threshold", "[probe]") {
  const double rate = GENERATE(0.001, 0.1, 5.0, 99.0);
  const double x = rate * (probe_spacing(10, rate, 0.1, 1s, 9999h) / 24h);
  CHECK(10 / rate * (1 - std::exp(-x) * (1 + x)) == Approx(0.1));
}

TEST_CASE("spacings keep their bounds", "[probe]") {
  CHECK(probe_spacing(1e12, 1, 0.1, 15min, 36h) == 15min);
  CHECK(probe_spacing(1, 1, 0, 15min, 36h) == 15min);
  CHECK(probe_spacing(0, 1, 0.1, 15min, 36h) == 36h);
  CHECK(probe_spacing(1, 0, 0.1, 15min, 36h) == 36h);
  CHECK(probe_spacing(1, 1000, 0.1, 15min, 36h) == 36h);
  CHECK(probe_spacing(0, 1, 0.1, 15min, 1s) == 15min);
}

TEST_CASE("the threshold just uses the budget", "[probe]") {
  std::mt19937 random(1);
  std::lognormal_distribution<double> spread(0, 2);
  std::vector<SourceEstimate> sample(500);
  for (SourceEstimate& source : sample) source = {spread(random), 0.1 * spread(random)};
  CHECK(calibrate(sample, 9000, 10, 15min, 1h) == 0);

  const std::size_t total = GENERATE(20'000, 1'000'000);
  const Seconds longest = longest_spacing(Seconds(total / 10));
  const double threshold = calibrate(sample, total, 10, 15min, longest);
  double used = 0;
  for (const auto& [demand, rate] : sample)
    used += 1 / probe_spacing(demand, rate, threshold, 15min, longest).count();
  CHECK(used * static_cast<double>(total) / 500 == Approx(10).epsilon(0.01));
}

}  // namespace
}  // namespace prerenderd
