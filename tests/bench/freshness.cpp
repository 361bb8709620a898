// The share of requests answered with outdated content under each policy, on a synthetic workload.
// `bench_freshness docs/freshness.svg` also draws the chart.

#include <fmt/format.h>
#include <fmt/os.h>

#include <array>
#include <cstdio>

#include "freshness_model.h"

namespace prerenderd::freshness {
namespace {

// A few pages draw much of the demand, so one site alone is a noisy sample.
constexpr int kSeeds = 3;

struct Policy {
  const char* name;
  void (*play)(const Site&, Score&);
};

template <bool kKnowsRates, int kCheckAbovePerMille = 1000>
void value_order(const Site& site, Score& score) {
  ValueOrder(site, score, kKnowsRates, kCheckAbovePerMille / 1000.0).play();
}

enum { kTimer, kSweep, kLearned, kKnown, kChecked };
constexpr std::array kPolicies{Policy{"Re-render every 48 h", timer}, Policy{"Plain sweep", plain_sweep},
                               Policy{"Value order, rates learned", value_order<false>},
                               Policy{"Value order, rates known", value_order<true>},
                               Policy{"With checks (default)", value_order<false, 10>}};
using Scores = std::array<Score, kPolicies.size()>;

double per_page_day(double count) {
  return count / (kSeeds * kPages * (kDays - kScoredFrom));
}

double learned_against(const Scores& scores, int policy) {
  return scores[kLearned].outdated_share() / scores.at(policy).outdated_share();
}

Scores report(const Workload& workload) {
  Scores scores;
  for (int seed = 1; seed <= kSeeds; ++seed) {
    const Site site = make_site(workload, seed);
    for (std::size_t i = 0; i < kPolicies.size(); ++i) kPolicies.at(i).play(site, scores.at(i));
  }
  fmt::print(
      "\n{}\n\n| Policy | Outdated | Renders per page per day | Probes per page per day | Longest wait | "
      "Checked |\n"
      "| --- | --- | --- | --- | --- | --- |\n",
      workload.name);
  for (std::size_t i = 0; i < kPolicies.size(); ++i) {
    const Score& score = scores.at(i);
    fmt::print("| {} | {:.2f}% | {:.2f} | {:.2f} | {:.1f} h | {:.0f}% |\n", kPolicies.at(i).name,
               100 * score.outdated_share(), per_page_day(score.renders), per_page_day(score.probes),
               24 * score.longest_wait, 100 * score.checked / score.requests);
  }
  fmt::print("\nWith rates learned: {:.3f} of the sweep, {:.3f} of the timer.\n",
             learned_against(scores, kSweep), learned_against(scores, kTimer));
  return scores;
}

void draw(const Scores& scores, const char* path) {
  auto svg = fmt::output_file(path);
  svg.print(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="760" height="278" viewBox="0 0 760 278" role="img"
     font-family="sans-serif" font-size="14" fill="#1f2328">
<title>Outdated answers and renders under each policy</title>
<rect width="760" height="278" rx="6" fill="#fff"/>
<text x="210" y="32" font-weight="bold">Requests given outdated content</text>
<text x="560" y="32" font-weight="bold">Renders per page a day</text>
<text x="20" y="260" font-size="12" fill="#59636e">Synthetic workload: 20,000 pages, with a probe budget of one pass in 9 hours. Shorter is better.</text>
)");
  for (std::size_t i = 0; i < kPolicies.size(); ++i) {
    const std::size_t top = 50 + 38 * i;
    const auto bar = [&](double left, double width, const std::string& label) {
      svg.print(
          R"(<rect x="{}" y="{}" width="{:.1f}" height="24" fill="{}"/><text x="{:.1f}" y="{}">{}</text>)"
          "\n",
          left, top, width, i == kChecked ? "#0969da" : "#afb8c1", left + width + 8, top + 17, label);
    };
    const Score& score = scores.at(i);
    svg.print(R"(<text x="198" y="{}" text-anchor="end">{}</text>)"
              "\n",
              top + 17, kPolicies.at(i).name);
    bar(210, 260 * score.outdated / scores[kTimer].outdated,
        fmt::format("{:.2f}%", 100 * score.outdated_share()));
    bar(560, 140 * score.renders / scores[kTimer].renders,
        fmt::format("{:.2f}", per_page_day(score.renders)));
  }
  svg.print("</svg>\n");
}

bool run(const char* chart) {
  fmt::print("A synthetic workload, pooled over {} seeds.\n", kSeeds);
  const Scores scores = report({"Demand sigma 2", 2});
  const bool met = learned_against(scores, kSweep) <= 0.33 && learned_against(scores, kTimer) <= 0.10 &&
                   scores[kLearned].renders < scores[kTimer].renders &&
                   scores[kChecked].outdated_share() <= 0.0035;
  fmt::print("At most 0.33 and 0.10, with fewer renders than the timer, and 0.35% with checks: {}.\n",
             met ? "met" : "MISSED");
  if (chart != nullptr) draw(scores, chart);
  report({"Demand sigma 1", 1});
  report({"Equal demand", 0});
  report({"Demand sigma 2, and 60% of pages change at once on one night", 2, 0.6});
  return met;
}

}  // namespace
}  // namespace prerenderd::freshness

int main(int argc, char** argv) try {
  return prerenderd::freshness::run(argc > 1 ? argv[1] : nullptr) ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
