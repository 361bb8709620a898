#include "scheduler/source/source.h"

#include <algorithm>
#include <array>

#include "scheduler/source/learned_source.h"
#include "scheduler/source/list_sums.h"

namespace prerenderd {
namespace {

using Effect = FieldHistory::Effect;

constexpr int kQuickMove = 4;
constexpr Duration kQuick = 5s;
// Two still probes calm any field.
constexpr int kMostRestless = 2 * kRestless;
constexpr std::size_t kMaxHistory = 4 * kMaxFields;
constexpr Duration kThrottle = 24h;

constexpr int kUndecidedUntilShown = 3;
constexpr int kDisputesUntilUnhealthy = 3;
// One page that is gone or has moved says nothing about the shell of the others.
constexpr int kStraysUntilChanged = 3;
// Long enough for a render to bring new credentials.
constexpr Duration kRenewalTime = 5s;

enum class Reader { probe, render };

bool is_restless(const History& history, const std::string& field) {
  const auto found = history.find(field);
  return found != history.end() && found->second.restless();
}

// Halves the restlessness of the fields that did not move, and forgets those with nothing left to tell.
void calm_down(History& history, const std::vector<FieldChange>& moves) {
  for (auto& [field, past] : history) {
    if (std::ranges::find(moves, field, &FieldChange::field) == moves.end()) past.restlessness /= 2;
  }
  std::erase_if(history,
                [](const auto& pair) { return pair.second.restlessness == 0 && !pair.second.moved_from; });
}

bool counts_now(const Source& source, const FieldHistory& past, Reader reader, WallTime now) {
  if (!past.restless()) return true;
  // Renders that each saw a newer stamp would outdate one another without end.
  if (reader == Reader::render || past.effect == Effect::hidden) return false;
  return past.effect == Effect::unknown || now - source.changed_at.value_or(WallTime{}) >= kThrottle;
}

// Enters the moves in the history, and gives those that make a change now.
std::vector<FieldChange> sift(Source& source, const History& prior, std::vector<FieldChange> moves,
                              Reader reader, WallTime now) {
  if (source.kind == SourceKind::rule) return moves;
  const int weight = source.read_at && now - *source.read_at < kQuick ? kQuickMove : 1;
  std::vector<FieldChange> change;
  for (const FieldChange& move : moves) {
    if (source.history.size() >= kMaxHistory && !source.history.contains(move.field)) {
      change.push_back(move);
      continue;
    }
    FieldHistory& past = source.history[move.field];
    if (past.effect == Effect::unknown && !past.judged_by && is_restless(prior, move.field)) {
      past.effect = prior.at(move.field).effect;
      past.restlessness = std::max(past.restlessness, kRestless);
    } else {
      past.restlessness = std::min(past.restlessness + weight, kMostRestless);
    }
    if (!past.moved_from) past.moved_from = move.from;
  }
  if (reader == Reader::probe) calm_down(source.history, moves);
  for (auto& [field, past] : source.history) {
    if (!past.moved_from || !counts_now(source, past, reader, now)) continue;
    const auto to = source.last->fields.find(field);
    change.push_back({field, *std::exchange(past.moved_from, std::nullopt),
                      to == source.last->fields.end() ? "" : to->second});
  }
  return change;
}

// Makes `reading` the last one. True if that is a change.
bool take(Source& source, const History& prior, const Reading* reading, std::vector<FieldChange> moves,
          Reader reader, WallTime now) {
  const Fields sums_before = reading != nullptr && source.last ? std::move(source.last->list_sums) : Fields{};
  if (reading != nullptr) source.last = *reading;
  std::vector<FieldChange> change = sift(source, prior, std::move(moves), reader, now);
  if (reading != nullptr) source.read_at = now;
  if (change.empty()) return false;
  ++source.version;
  source.changed_at = now;
  source.last_change = presentable(std::move(change));
  for (FieldChange& one : source.last_change) {
    // Values that are hidden are the same on both sides, and stay hidden.
    if (one.from == one.to || !sums_before.contains(one.field) || !source.last->list_sums.contains(one.field))
      continue;
    one = ListSums::locate(one.field, sums_before.at(one.field), source.last->list_sums.at(one.field))
              .value_or(one);
  }
  return true;
}

bool can_compare(const Source& source, const Reading& reading) {
  return source.last && source.last->rule_hash == reading.rule_hash;
}

// The prior stays restless only while the sources of its shape keep agreeing with it.
void update_prior(History& prior, const std::vector<FieldChange>& moves) {
  for (const FieldChange& move : moves) {
    if (const auto found = prior.find(move.field); found != prior.end())
      found->second.restlessness = std::min(found->second.restlessness + 1, kMostRestless);
  }
  calm_down(prior, moves);
}

void probe_again(Source& source, WallTime at) {
  source.lane = ProbeLane::urgent;
  source.due_at = at;
}

void fail(Probed& probed, const Probe& probe, WallTime now) {
  Source& source = probed.source;
  source.failures = std::min(source.failures + 1, 1000);
  const std::string before = std::exchange(
      source.failure,
      probe.result == Probe::Result::read ? "status " + probe.reading.fields.begin()->second : probe.failure);
  // Credentials also lapse during an outage, which has used up the failures by then.
  probed.renew = probe.result != Probe::Result::failed &&
                 (source.failures < kFailuresUntilUnhealthy || source.failure != before);
  if (probed.renew) probe_again(source, now + kRenewalTime);
}

ProbeOutcome compare(Probed& probed, const Probe& probe, const std::string& asked,
                     const ProbeContext& context) {
  Source& source = probed.source;
  const Reading* reading = probe.result == Probe::Result::read ? &probe.reading : nullptr;
  if (reading != nullptr && !can_compare(source, *reading)) {
    source.read_at = context.now;
    return std::exchange(source.last, *reading) ? ProbeOutcome::rebaselined : ProbeOutcome::seeded;
  }
  // Someone recorded a later answer while this one was on its way.
  if (!source.last || source.changed_at > probe.sent_at) return ProbeOutcome::unchanged;
  std::vector<FieldChange> moves;
  if (reading != nullptr) moves = differences(source.last->fields, reading->fields);
  if (context.dry_run) return moves.empty() ? ProbeOutcome::unchanged : ProbeOutcome::changed;

  const bool strayed = context.next_candidate && std::ranges::any_of(moves, [](const FieldChange& move) {
                         return tells_shells_apart(move.field);
                       });
  source.strays = strayed ? source.strays + 1 : 0;
  if (strayed && source.strays < kStraysUntilChanged) {
    probed.stray_page = TargetId{stable_hash(asked)};
    probe_again(source, context.now);
    return ProbeOutcome::unchanged;
  }
  source.strays = 0;
  const History prior = probed.prior;
  update_prior(probed.prior, moves);
  return take(source, prior, reading, std::move(moves), Reader::probe, context.now) ? ProbeOutcome::changed
                                                                                    : ProbeOutcome::unchanged;
}

Baseline baseline_of(const Source& source, const History& prior, const Fields& seen) {
  Baseline baseline{source.id, source.version, source.last->rule_hash, true, fullness_of(seen)};
  Fields steady = seen;
  for (const History* history : {&source.history, &prior}) {
    for (const auto& [field, past] : *history) {
      if (auto value = steady.extract(field)) baseline.moving.insert(std::move(value));
    }
  }
  baseline.steady = fingerprint(without_request_reports(std::move(steady)));
  return baseline;
}

Moves moves_since(const Baseline& before, const Source& source, Fields seen) {
  Moves moves;
  for (const auto& [field, value] : before.moving) {
    const auto now = seen.extract(field);
    if (now && now.mapped() == value) continue;
    if (is_restless(source.history, field)) {
      moves.restless.push_back(field);
    } else {
      moves.others = true;
    }
  }
  moves.others = moves.others || fingerprint(without_request_reports(std::move(seen))) != before.steady;
  return moves;
}

}  // namespace

bool FieldHistory::restless() const {
  return restlessness >= kRestless;
}

std::optional<std::string> Source::ailment() const {
  if (failures >= kFailuresUntilUnhealthy) return "fails when it is probed (" + failure + ")";
  if (!probed_at) return "has not been probed yet";
  if (disputes >= kDisputesUntilUnhealthy) return "answers a browser and a probe differently";
  for (const auto& [field, past] : history) {
    if (past.restless() && past.effect == Effect::shown)
      return "has a field that never stops moving, " + field;
  }
  return std::nullopt;
}

std::string_view name_of(ProbeOutcome outcome) {
  constexpr std::array<std::string_view, 5> kNames{"seeded", "unchanged", "changed", "rebaselined", "failed"};
  return kNames.at(static_cast<std::size_t>(outcome));
}

bool is_denied(const Fields& fields) {
  const auto status = fields.find(std::string(kStatusField));
  return fields.size() == 1 && status != fields.end() && (status->second == "401" || status->second == "403");
}

bool needs_fan_out(const Source& before, const Source& after) {
  const auto rule_hash = [](const Source& source) { return source.last ? source.last->rule_hash : 0; };
  return before.version != after.version || before.ailment().has_value() != after.ailment().has_value() ||
         (before.last && rule_hash(before) != rule_hash(after)) || (before.missed && !after.missed);
}

Probed on_probe(Source source, History prior, const Probe& probe, const ProbeContext& context) {
  Probed probed{source, std::move(prior)};
  Source& after = probed.source;
  if (context.next_candidate) after.url = *context.next_candidate;
  // A request that is always refused, as one for the signed-in user is, has that refusal as its value.
  const bool refused = probe.result == Probe::Result::read && is_denied(probe.reading.fields) &&
                       !context.next_candidate && !(source.last && is_denied(source.last->fields));
  if (probe.result <= Probe::Result::lapsed || (refused && source.kind != SourceKind::rule)) {
    fail(probed, probe, context.now);
  } else {
    after.failures = 0;
    after.failure.clear();
    after.missed = false;
    after.probed_at = context.now;
    probed.outcome = compare(probed, probe, source.url, context);
    if (!source.probed_at && probed.outcome == ProbeOutcome::unchanged) probed.outcome = ProbeOutcome::seeded;
    // A change that a render saw first counts towards the rate too.
    if (source.probed_at && !context.dry_run) {
      after.evidence =
          after_probe(after.evidence, context.now - *source.probed_at, after.changed_at > source.probed_at);
    }
  }
  probed.fan_out = needs_fan_out(source, after);
  return probed;
}

RenderReading on_render(Source& source, const History& prior, const Reading* reading, const Baseline* before,
                        WallTime began, WallTime now) {
  const bool overtaken = source.changed_at >= began;
  if (reading == nullptr) {
    return {.baseline = {source.id, source.version, source.last ? source.last->rule_hash : 0},
            .moves = {.others = before == nullptr || before->version != source.version},
            .behind = overtaken};
  }
  RenderReading result;
  if (!can_compare(source, *reading)) {
    source.last = *reading;
    source.read_at = now;
  }
  std::vector<FieldChange> moves = differences(source.last->fields, reading->fields);
  const auto is_calm = [&](const FieldChange& move) {
    return !is_restless(source.history, move.field) && !is_restless(prior, move.field);
  };
  const auto is_masked = [&](const FieldChange& move) {
    const History& known = source.history.contains(move.field) ? source.history : prior;
    return is_restless(known, move.field) && known.at(move.field).effect != Effect::unknown;
  };
  if (std::ranges::all_of(moves, is_masked)) {
    source.disputes = std::max(source.disputes - 1, 0);
  } else if (!overtaken && before != nullptr && source.kind != SourceKind::rule) {
    const Moves own = moves_since(*before, source, reading->fields);
    const bool as_before = !own.others && std::ranges::none_of(moves, [&](const FieldChange& move) {
      return !is_masked(move) && std::ranges::find(own.restless, move.field) != own.restless.end();
    });
    if (as_before) source.disputes = std::min(source.disputes + 1, kDisputesUntilUnhealthy);
  }
  // Renders that each see their own value can never show what the field does.
  for (const FieldChange& move : moves) {
    if (source.disputes == kDisputesUntilUnhealthy && is_restless(source.history, move.field) &&
        !is_masked(move))
      source.history.at(move.field).effect = Effect::shown;
  }
  if (overtaken) {
    result.behind = std::ranges::any_of(moves, is_calm);
  } else if (!moves.empty() && source.disputes < kDisputesUntilUnhealthy) {
    take(source, prior, reading, std::move(moves), Reader::render, now);
  }
  result.baseline = baseline_of(source, prior, reading->fields);
  result.moves = before != nullptr ? moves_since(*before, source, reading->fields) : Moves{.others = true};
  return result;
}

void on_trial(Source& source, History& prior, const Trial& trial, const Baseline& before) {
  const auto hidden = [&](const std::string& field) {
    return source.history.at(field).effect == Effect::hidden;
  };
  const bool all_hidden = std::ranges::all_of(trial.moves.restless, hidden);
  const bool other_cause = trial.other_cause || trial.moves.others;
  for (const std::string& field : trial.moves.restless) {
    FieldHistory& past = source.history.at(field);
    const bool shown_elsewhere =
        past.effect == Effect::shown && past.judged_by && past.judged_by != trial.page;
    if (!trial.snapshot_moved) {
      if (shown_elsewhere) continue;
      past.effect = is_maskable(field) ? Effect::hidden : Effect::shown;
    } else if (other_cause ? past.effect == Effect::unknown && ++past.undecided >= kUndecidedUntilShown
                           : all_hidden || past.effect != Effect::hidden) {
      past.effect = Effect::shown;
    } else {
      continue;
    }
    past.judged_by = trial.page;
    past.undecided = 0;
    prior[field] = {.restlessness = kRestless, .effect = past.effect};
  }
  // This page may show what another hides. It gave no evidence this time, and will the next.
  if (!trial.snapshot_moved || !trial.moves.others) return;
  for (auto& [field, past] : source.history) {
    if (past.effect == Effect::hidden && past.judged_by && !before.moving.contains(field))
      past.effect = Effect::unknown;
  }
}

bool wants_repeat(const Source& source) {
  return source.disputes == 0 && std::ranges::any_of(source.history, [](const auto& pair) {
           return pair.second.effect == Effect::unknown && pair.second.restlessness >= kQuickMove;
         });
}

}  // namespace prerenderd
