#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/base/ids.h"
#include "scheduler/base/time.h"

namespace prerenderd {

// Due targets with a higher priority are claimed first. The numbers are stored.
namespace priority {
inline constexpr double kRoutine = 0;
inline constexpr double kTrial = 0.5;  // tells whether an outage is over
inline constexpr double kChanged = 1;  // plus the page's demand
inline constexpr double kHeld = 1e8;   // another look at a held page
inline constexpr double kWitness = 2e8;
inline constexpr double kDiscovered = 5e8;  // a request waits for a page that was unknown
inline constexpr double kAwaited = 1e9;     // a request waits
}  // namespace priority

struct LeaseToken {
  TargetId target{};
  std::int64_t secret = 0;

  std::string text() const;
  static std::optional<LeaseToken> parse(std::string_view text);
};

struct Lease {
  LeaseToken token;
  std::string url;
  WallTime expires_at{};
  double priority = 0;
};

// Shares a node's free slots among the sites that have due pages, so that a big one cannot starve a small
// one.
class SiteTurns {
 public:
  struct Waiting {
    SiteId site{};
    bool awaited = false;  // a request waits for one of its pages
  };

  // Who was served longest ago goes first. Sites that a request waits for go before those, three times in
  // four.
  std::vector<SiteId> order(std::vector<Waiting> sites);
  void note_served(SiteId site) { served_at_[site] = ++clock_; }

 private:
  std::map<SiteId, std::uint64_t> served_at_;
  std::uint64_t clock_ = 0;
  std::uint64_t rounds_ = 0;
};

// Decides how much a node may claim, besides its free slots.
class ClaimPolicy {
 public:
  // Never-rendered targets that may be taken early now, and the time until one may.
  int warm_allowance(double rate, Instant now);
  Duration time_to_warm(double rate) const;
  // Places in a claim of `limit` that are kept for overdue routine work: one in ten, so that it cannot
  // starve.
  int routine_share(int limit) const { return (claimed_ + limit) / 10; }
  void note_claimed(int jobs, int warm);

  // While the origin fails or an incident holds every result, claims shrink to one job and move apart, up to
  // half a minute.
  void note_result(bool origin_down, Instant now);
  bool in_outage() const { return failures_ >= kFailuresInOutage; }
  Instant resumes_at() const { return resumes_at_; }
  void note_trial(Instant now);

 private:
  static constexpr int kFailuresInOutage = 8;

  double warm_tokens_ = 1;
  std::optional<Instant> warmed_at_;
  int claimed_ = 0;
  int failures_ = 0;
  int trials_ = 0;
  Instant resumes_at_{};
};

}  // namespace prerenderd
