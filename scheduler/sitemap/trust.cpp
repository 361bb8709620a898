#include "scheduler/sitemap/trust.h"

#include <algorithm>

namespace prerenderd::sitemap {
namespace {

constexpr int kEnoughTrials = 5;
constexpr int kRememberedTrials = 32;
constexpr std::size_t kFewestForStamp = 5;
constexpr Lastmod kGenerationSeconds = 300;
// Pages that a probe found unchanged are not rendered, so a sample may never get its verdicts.
constexpr Duration kSamplePatience = 1h;

}  // namespace

void Trust::add_verdicts(int judged, int of_them_changed) {
  if (trials >= kRememberedTrials) {
    trials /= 2;
    changed /= 2;
  }
  trials += judged;
  changed += of_them_changed;
}

bool Trust::proven() const {
  return trials >= kEnoughTrials && changed * 2 >= trials;
}

bool Trust::refuted() const {
  return trials >= kEnoughTrials && changed * 4 < trials;
}

Hints judge_moves(Trust& trust, std::span<const Page> moved, std::size_t compared, WallTime now) {
  const bool nearly_all = compared >= kFewestForStamp && moved.size() * 10 >= compared * 9;
  if (!nearly_all) return trust.refuted() ? Hints::ignore : Hints::follow;

  const auto [oldest, newest] = std::ranges::minmax(moved, {}, &Page::lastmod);
  if (newest.lastmod != trust.stamp || !trust.stamped_at) {
    const bool again = trust.stamped_at && now - *trust.stamped_at < 24h;
    trust.stamp = newest.lastmod;
    trust.stamped_at = now;
    // Trials cannot catch this where every render differs, and it would render the site without end.
    if (again && newest.lastmod - oldest.lastmod <= kGenerationSeconds) return Hints::ignore;
  }
  if (trust.proven()) return Hints::follow;
  return trust.refuted() || now - *trust.stamped_at > kSamplePatience ? Hints::ignore : Hints::sample;
}

}  // namespace prerenderd::sitemap
