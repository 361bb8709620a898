#include "scheduler/target/lease.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "scheduler/pacing/pacer.h"

namespace prerenderd {
namespace {

constexpr std::size_t kHalf = 16;

std::optional<std::int64_t> parse_half(std::string_view hex) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(hex.begin(), hex.end(), value, 16);
  return error == std::errc() && end == hex.end() ? std::optional(static_cast<std::int64_t>(value))
                                                  : std::nullopt;
}

}  // namespace

std::string LeaseToken::text() const {
  return fmt::format("{:016x}{:016x}", static_cast<std::uint64_t>(target),
                     static_cast<std::uint64_t>(secret));
}

std::optional<LeaseToken> LeaseToken::parse(std::string_view text) {
  if (text.size() != 2 * kHalf) return std::nullopt;
  const auto target = parse_half(text.substr(0, kHalf));
  const auto secret = parse_half(text.substr(kHalf));
  return target && secret ? std::optional(LeaseToken{TargetId{*target}, *secret}) : std::nullopt;
}

std::vector<SiteId> SiteTurns::order(std::vector<Waiting> sites) {
  const bool requests_first = ++rounds_ % 4 != 0;
  std::ranges::sort(sites, {}, [&](const Waiting& one) {
    return std::pair(!(requests_first && one.awaited), served_at_[one.site]);
  });
  std::vector<SiteId> ids(sites.size());
  std::ranges::transform(sites, ids.begin(), &Waiting::site);
  return ids;
}

int ClaimPolicy::warm_allowance(double rate, Instant now) {
  const Seconds elapsed = now - std::exchange(warmed_at_, now).value_or(now);
  warm_tokens_ = std::min(warm_tokens_ + rate * elapsed.count(), std::max(1.0, rate));
  return rate > 0 ? static_cast<int>(std::max(0.0, warm_tokens_)) : 0;
}

Duration ClaimPolicy::time_to_warm(double rate) const {
  return std::chrono::ceil<Duration>(spacing_for(rate) * std::max(0.0, 1 - warm_tokens_));
}

void ClaimPolicy::note_claimed(int jobs, int warm) {
  claimed_ = (claimed_ + jobs) % 10;
  warm_tokens_ -= warm;
}

void ClaimPolicy::note_result(bool origin_down, Instant now) {
  failures_ = origin_down ? std::min(failures_ + 1, kFailuresInOutage) : 0;
  if (origin_down) return;
  trials_ = 0;
  resumes_at_ = now;
}

void ClaimPolicy::note_trial(Instant now) {
  resumes_at_ = now + std::min<Duration>(250ms * (1 << trials_), 30s);
  trials_ = std::min(trials_ + 1, 8);
}

}  // namespace prerenderd
