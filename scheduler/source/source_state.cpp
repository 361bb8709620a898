#include "scheduler/source/source_state.h"

#include <algorithm>
#include <array>
#include <utility>

namespace prerenderd {
namespace {

constexpr int kRestlessStreak = 4;
// After so many, one source's field is noise even if the other sources of its shape are calm.
constexpr int kEndlessStreak = 12;
constexpr Duration kNoisyRest = 24h;
// Renders that each saw a newer stamp would outdate one another without end. Content seldom moves so often
// between two probes, so any further repeat is left for the next probe to report.
constexpr int kRepeatsDetected = 3;

FieldNames streaking(const SourceState& source, int length) {
  FieldNames fields;
  for (const auto& [field, streak] : source.streaks) {
    if (std::stoi(streak) >= length) fields.insert(field);
  }
  return fields;
}

// For a day, `fields` are ignored. The others are still watched.
void rest(SourceState& source, const FieldNames& fields, WallTime now) {
  for (const std::string& field : fields) {
    if (source.shown.size() < 2 * kMaxFields) source.shown.try_emplace(field);
  }
  source.spread = source.spread || source.noisy_renders < kRendersUntilNoisy;
  source.noisy_renders = kRendersUntilNoisy;
  source.noisy_until = now + kNoisyRest;
}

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

// A field that is back where the last probe left it did not move: the browser gets another answer than a
// probe.
void count_streaks(SourceState& source, const std::vector<FieldChange>& change, WallTime now) {
  const Fields probed = std::exchange(source.unprobed, {});
  Fields differed = probed;
  FieldNames disputed;
  for (const FieldChange& one : change) {
    const auto before = probed.find(one.field);
    if (before != probed.end() && before->second == one.to) {
      disputed.insert(one.field);
      differed.erase(one.field);
    } else {
      differed.try_emplace(one.field);
    }
  }
  for (auto& [field, streak] : differed) {
    const auto before = source.streaks.find(field);
    streak = std::to_string(
        std::min(kEndlessStreak, before == source.streaks.end() ? 1 : std::stoi(before->second) + 1));
  }
  source.streaks = std::move(differed);
  source.repeats = 0;
  source.disagreements = disputed.empty() ? 0 : std::min(source.disagreements + 1, kRendersUntilNoisy);
  if (source.disagreements == kRendersUntilNoisy) rest(source, disputed, now);
}

std::vector<FieldChange> deferred_change(const SourceState& source, const FieldNames& masked) {
  std::vector<FieldChange> change;
  if (source.repeats <= kRepeatsDetected) return change;
  for (const auto& [field, from] : source.unprobed) {
    if (masked.contains(field)) continue;
    const auto to = source.last.fields.find(field);
    change.push_back({field, from, to == source.last.fields.end() ? "" : to->second});
  }
  return change;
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
    if (source.noisy_until > now)
      std::erase_if(change, [&](const FieldChange& one) { return source.shown.contains(one.field); });
    if (dry_run && !change.empty()) return ProbeOutcome::changed;
    keep(source, reading);
  }
  if (change.empty()) change = deferred_change(source, masked);
  if (source.shape_id) count_streaks(source, change, now);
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
    source.failure = probe.failure;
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
  return streaking(source, kRestlessStreak);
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
  if (source.shape_id) {
    const auto known = [&](const FieldChange& one) { return source.unprobed.contains(one.field); };
    if (std::ranges::all_of(change, known) || source.unprobed.size() > kMaxFields) {
      source.repeats = std::min(source.repeats, kRepeatsDetected) + 1;
      if (source.repeats > kRepeatsDetected) return sighted;
    } else {
      for (const FieldChange& one : change) source.unprobed.try_emplace(one.field, one.from);
    }
  }
  detect(source, std::move(change), now);
  return sighted;
}

FieldNames judge_noise(SourceState& source, const Rendered& rendered, const FieldNames& suspects,
                       WallTime now) {
  const auto& [target, moved, changed, other_cause] = rendered;
  const FieldNames endless = streaking(source, kEndlessStreak);
  const FieldNames again = streaking(source, 2);
  // A list's field that a page shows is content, unless it keeps moving.
  const auto shown_in_list = [&](const std::string& field) {
    return source.shown.contains(field) && field.find('*') != std::string::npos;
  };
  const bool only_noise = !moved.empty() && std::ranges::all_of(moved, [&](const std::string& field) {
    return shown_in_list(field) ? again.contains(field) : suspects.contains(field) || endless.contains(field);
  });

  FieldNames masks;
  const std::string page = std::to_string(static_cast<std::int64_t>(target));
  for (const std::string& field : moved) {
    const auto shown = source.shown.find(field);
    const bool shown_elsewhere =
        shown != source.shown.end() && !shown->second.empty() && shown->second != page;
    if (changed) {
      if (only_noise && !other_cause && source.shown.size() < kMaxFields) source.shown[field] = page;
    } else if (suspects.contains(field) && is_maskable(field) && !shown_elsewhere && !shown_in_list(field)) {
      source.shown.erase(field);
      masks.insert(field);
    }
  }

  if (only_noise && masks != moved) {
    if (source.noisy_renders + 1 >= kRendersUntilNoisy) {
      rest(source, moved, now);
    } else {
      ++source.noisy_renders;
    }
  } else if (!(source.noisy_until > now)) {
    source.spread = source.spread || source.noisy_renders >= kRendersUntilNoisy;
    source.noisy_renders = 0;
  }
  return masks;
}

}  // namespace prerenderd
