#include "scheduler/probe/source_state.h"

#include <algorithm>
#include <array>
#include <utility>

namespace prerenderd {
namespace {

constexpr int kRestlessStreak = 4;
constexpr Duration kNoisyRest = 24h;

void keep(SourceState& source, const Reading& reading) {
  source.rewritten = true;
  source.last = reading;
  source.fingerprint = fingerprint(reading.fields);
}

void detect(SourceState& source, std::vector<FieldChange> change, WallTime now) {
  ++source.version;
  source.changed_at = now;
  source.change = std::move(change);
  source.spread = true;
}

void count_streaks(SourceState& source, const std::vector<FieldChange>& change) {
  Fields differed = std::exchange(source.unprobed, {});
  for (const FieldChange& one : change) differed[one.field];
  for (auto& [field, streak] : differed) {
    const auto before = source.streaks.find(field);
    streak = std::to_string(
        std::min(kRestlessStreak, before == source.streaks.end() ? 1 : std::stoi(before->second) + 1));
  }
  source.streaks = std::move(differed);
}

ProbeOutcome compare(SourceState& source, const Probe& probe, const FieldNames& masked, bool dry_run,
                     WallTime now) {
  const Reading& reading = probe.reading;
  if (probe.result == Probe::Result::read &&
      (!source.fingerprint || source.last.rule_hash != reading.rule_hash)) {
    const bool first = !source.fingerprint;
    keep(source, reading);
    source.spread = true;
    return first ? ProbeOutcome::seeded : ProbeOutcome::rebaselined;
  }
  // Someone recorded a later answer while this one was on its way.
  if (source.changed_at > probe.sent_at) return ProbeOutcome::unchanged;

  std::vector<FieldChange> change;
  if (probe.result == Probe::Result::read && fingerprint(reading.fields) == source.fingerprint) {
    source.last.etag = reading.etag;
    source.last.last_modified = reading.last_modified;
  } else if (probe.result == Probe::Result::read) {
    change = differences(source.last.fields, reading.fields, masked);
    if (dry_run && !change.empty()) return ProbeOutcome::changed;
    keep(source, reading);
  }
  if (source.shape_id) count_streaks(source, change);
  if (change.empty()) return ProbeOutcome::unchanged;
  detect(source, std::move(change), now);
  return ProbeOutcome::changed;
}

}  // namespace

std::string_view name_of(ProbeOutcome outcome) {
  constexpr std::array<std::string_view, 5> kNames{"seeded", "unchanged", "changed", "rebaselined", "failed"};
  return kNames.at(static_cast<std::size_t>(outcome));
}

ProbeOutcome apply_probe(SourceState& source, const Probe& probe, const FieldNames& masked, bool dry_run,
                         WallTime now) {
  if (probe.result == Probe::Result::failed) {
    source.failures = std::min(source.failures + 1, 1000);
    source.spread = source.spread || source.failures == kFailuresUntilUnverified;
    return ProbeOutcome::failed;
  }
  const std::optional<WallTime> previous = std::exchange(source.probed_at, now);
  const bool recovered = std::exchange(source.failures, 0) >= kFailuresUntilUnverified;
  source.spread = source.spread || !previous || recovered;

  const ProbeOutcome outcome = compare(source, probe, masked, dry_run, now);
  if (!previous) return outcome == ProbeOutcome::unchanged ? ProbeOutcome::seeded : outcome;
  // A change that a render saw first counts towards the rate too.
  if (!dry_run) source.evidence = after_probe(source.evidence, now - *previous, source.changed_at > previous);
  return outcome;
}

FieldNames restless_fields(const SourceState& source) {
  FieldNames fields;
  for (const auto& [field, streak] : source.streaks) {
    if (std::stoi(streak) >= kRestlessStreak) fields.insert(field);
  }
  return fields;
}

Sighted apply_sighting(SourceState& source, const Reading* seen, const FieldNames& masked, WallTime leased_at,
                       WallTime now) {
  const bool moved_meanwhile = source.changed_at >= leased_at;
  if (seen == nullptr) return {.behind = moved_meanwhile};
  if (!source.fingerprint || source.last.rule_hash != seen->rule_hash) {
    source.spread = source.spread || source.fingerprint.has_value();
    keep(source, *seen);
    return {};
  }
  if (fingerprint(seen->fields) == source.fingerprint || source.noisy_until > now) return {};

  std::vector<FieldChange> change = differences(source.last.fields, seen->fields, masked);
  Sighted sighted;
  for (const FieldChange& one : change) sighted.differed.insert(one.field);
  sighted.behind = moved_meanwhile && !change.empty();
  if (sighted.behind || change.empty()) return sighted;

  keep(source, *seen);
  if (source.shape_id && source.unprobed.size() < kMaxFields) {
    for (const auto& field : sighted.differed) source.unprobed[field];
  }
  detect(source, std::move(change), now);
  return sighted;
}

FieldNames judge_noise(SourceState& source, const FieldNames& moved, const FieldNames& suspects,
                       bool snapshot_changed, WallTime now) {
  FieldNames noise;
  std::ranges::set_intersection(moved, suspects, std::inserter(noise, noise.end()));
  const bool only_noise = !moved.empty() && noise.size() == moved.size();
  // The overflow field stands for many, so it is never masked.
  const bool maskable = noise.erase(std::string(kOverflowField)) == 0 && !snapshot_changed;

  const bool was_noisy = source.noisy_renders >= kRendersUntilNoisy;
  if (only_noise && !maskable) {
    source.noisy_renders = std::min(source.noisy_renders + 1, kRendersUntilNoisy);
    if (source.noisy_renders == kRendersUntilNoisy) source.noisy_until = now + kNoisyRest;
  } else if (!(source.noisy_until > now)) {
    source.noisy_renders = 0;
  }
  source.spread = source.spread || was_noisy != (source.noisy_renders >= kRendersUntilNoisy);
  return snapshot_changed ? FieldNames{} : noise;
}

}  // namespace prerenderd
