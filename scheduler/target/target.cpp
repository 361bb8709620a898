#include "scheduler/target/target.h"

#include <fmt/format.h>

#include <algorithm>

#include "scheduler/base/pattern.h"
#include "scheduler/render/status.h"
#include "scheduler/render/traffic.h"

namespace prerenderd {
namespace {

using Kind = Worsening::Kind;

// Lateness is measured against the interval, so a short one keeps a page with no good snapshot ahead.
constexpr Duration kIntervalWhileFailing = 1min;
// A junk URL, unlisted and gone, gets no routine render for this long unless a crawler asks again.
constexpr Duration kJunkInterval = std::chrono::days(7);
// A snapshot made while a request failed is tried again after the first, and once more after the second.
constexpr Duration kSoon = 1min;
constexpr Duration kSecondLook = 1h;
// Less than this is a blank page or a spinner's label.
constexpr int kLeastText = 20;
constexpr double kTextKept = 0.9;

// An outage of the origin is no fault of the page, so its pages come back within minutes.
Duration retry_delay(int attempts, RenderFailure::Kind kind, Duration routine) {
  const Duration ceiling = kind == RenderFailure::Kind::origin_down ? Duration(15min) : Duration(6h);
  return std::min({Duration(5s) * (1 << std::clamp(attempts - 1, 0, 16)), ceiling, routine});
}

std::string_view location_of(const Snapshot& snapshot) {
  constexpr std::string_view kName = "location: ";
  const std::string_view headers = snapshot.headers;
  return headers.starts_with(kName) ? headers.substr(kName.size(), headers.find('\r') - kName.size()) : "";
}

bool is_gone(const SnapshotFacts& facts) {
  return facts.status == 404 || facts.status == 410;
}

bool names_a_record(const Fields& fields) {
  static const Pattern kName("(?i)/(name|title|headline)$");
  return std::ranges::any_of(fields, [](const auto& field) {
    return kName.matches(field.first) && field.second.starts_with('"') && field.second != R"("")";
  });
}

template <class Range, class Value, class Pick>
const typename Range::value_type* find_in(const Range& items, const Value& value, Pick pick) {
  const auto found = std::ranges::find(items, value, pick);
  return found == items.end() ? nullptr : &*found;
}

class Judge {
 public:
  Judge(const PageRows& page, const Result& result, const ResultContext& context)
      : old_(page),
        was_(page.target),
        result_(result),
        context_(context),
        now_(context.now),
        route_(RouteId{stable_hash(result.route)}),
        decision_{.page = page},
        target_(decision_.page.target) {}

  Decision decide() && {
    target_.lease.reset();
    target_.lease_expires_at.reset();
    target_.requeue = false;
    read_result();
    if (const auto failure = unfitness()) {
      fail(*failure);
    } else if (auto worse = worsening_of_page(); !worse || !hold(std::move(*worse))) {
      believe();
    }
    // One page that always asks for a pause must not stop the others.
    if (was_.attempts <= 1) decision_.verdict.pause = result_.retry_after;
    if (decision_.events.empty()) announce(Event::Type::page_touched);
    follow_incidents();
    return std::move(decision_);
  }

 private:
  const SnapshotFacts* stored(Device device) const {
    return find_in(old_.snapshots, device, &SnapshotFacts::device);
  }
  const Baseline* baseline(SourceId source) const {
    return find_in(old_.baselines, source, &Baseline::source);
  }
  const Gap* known_failure(ShapeId shape) const {
    return old_.snapshots.empty() ? nullptr : find_in(old_.snapshots[0].gaps, shape, &Gap::failed);
  }
  bool relied_on(const FailedRequest& failed) const {
    const Baseline* before = failed.source ? baseline(failed.source->id) : nullptr;
    return before != nullptr && before->version;
  }
  bool differs(std::int64_t SnapshotFacts::* hash) const {
    return std::ranges::any_of(fresh_, [&](const SnapshotFacts& facts) {
      return stored(facts.device) != nullptr && stored(facts.device)->*hash != facts.*hash;
    });
  }
  void announce(Event::Type type) { decision_.events.push_back({type, was_.site, {was_.id}}); }

  // Settles what the result says, given what the page was made from before.
  void read_result() {
    for (const Snapshot& snapshot : result_.snapshots) fresh_.push_back(snapshot.facts);
    failed_ = result_.inputs.failed;
    for (const Input& input : result_.inputs.sources) {
      // A refusal is a value for a request that never worked, and a failure for one that did.
      const auto source = context_.sources.rows.find(input.source.id);
      if (input.source.kind < SourceKind::document && input.reading && is_denied(input.reading->fields) &&
          source != context_.sources.rows.end() && source->second.last &&
          !is_denied(source->second.last->fields)) {
        failed_.push_back(
            {shape_id(input.source), input.source,
             for_reason(input.source.request.url) + " answered " + input.reading->fields.begin()->second});
      } else {
        inputs_.push_back(&input);
      }
    }
    const bool own_data_gone =
        result_.inputs.own_record_gone || std::ranges::any_of(result_.inputs.gone, [&](SourceId id) {
          return baseline(id) != nullptr &&
                 (baseline(id)->fullness != Fullness::empty || std::ranges::any_of(old_.snapshots, is_gone));
        });
    if (result_.data_gone.empty() || !own_data_gone) return;
    for (SnapshotFacts& facts : fresh_) {
      if (facts.status == 200) facts = as_not_found(std::move(facts));
    }
  }

  std::optional<RenderFailure> unfitness() const {
    if (result_.failure && result_.failure->kind != RenderFailure::Kind::not_html) return result_.failure;
    for (const SnapshotFacts& facts : fresh_) {
      if (!result_.data_gone.empty() && facts.status == 200 && facts.text_bytes < kLeastText)
        return RenderFailure{RenderFailure::Kind::rejected, result_.data_gone};
      // If no page of the site has ever let us in, it is the daemon that is refused.
      if (is_denial(facts.status) && old_.snapshots.empty() && context_.evidence.witnesses().empty())
        return RenderFailure{RenderFailure::Kind::origin_down,
                             fmt::format("the origin answered {}", facts.status)};
    }
    return std::nullopt;
  }

  std::optional<Worsening> worsening_of_page() const {
    if (result_.failure) {
      if (old_.snapshots.empty()) return std::nullopt;
      return Worsening{.kind = Kind::not_html, .reason = result_.failure->reason};
    }
    // With no good snapshot to compare it with, only an incident tells against a result.
    Worsening first = as_first(fresh_[0], location_of(result_.snapshots[0]));
    const auto in_incident = [&] { return incident_for(was_.site, first, context_.evidence) != nullptr; };
    if (old_.snapshots.empty())
      return is_denial(fresh_[0].status) || in_incident() ? std::optional(std::move(first)) : std::nullopt;
    if (!differs(&SnapshotFacts::content_hash)) return std::nullopt;
    if (old_.snapshots[0].status >= 300 && in_incident()) return first;
    // A request that failed for the stored snapshot too did not cause the difference.
    for (const FailedRequest& failed : failed_) {
      if (!relied_on(failed) && known_failure(failed.shape) != nullptr) continue;
      return Worsening{Kind::failed_request,
                       static_cast<std::int64_t>(failed.shape),
                       {},
                       "it changed after " + failed.what};
    }
    std::optional<Worsening> worse;
    for (std::size_t i = 0; i < fresh_.size() && !worse; ++i) {
      // A page that the sitemap has dropped is expected to go.
      if (was_.dropped && (is_gone(fresh_[i]) || fresh_[i].status == 301)) continue;
      if (const SnapshotFacts* before = stored(fresh_[i].device))
        worse = worsening(result_.url, *before, fresh_[i], location_of(result_.snapshots[i]));
    }
    if ((worse && worse->kind != Kind::replaced) || fresh_[0].status >= 300) return worse;
    for (const Input* input : inputs_) {
      const Baseline* before = baseline(input->source.id);
      if (before == nullptr || !input->reading || input->source.kind >= SourceKind::document ||
          fullness_of(input->reading->fields) >= before->fullness)
        continue;
      // A record that has lost a list of its own, as when its offers end, leaves its page nearly as it was.
      if (names_a_record(input->reading->fields) &&
          fresh_[0].text_bytes >= kTextKept * old_.snapshots[0].text_bytes)
        continue;
      return Worsening{Kind::emptied, 0, fresh_[0].look,
                       for_reason(input->source.request.url) + " came back empty"};
    }
    return worse;
  }

  void schedule(WallTime due, double priority) {
    target_.due_at = was_.requeue ? now_ : due;
    target_.priority = was_.requeue ? std::max(was_.priority, priority) : priority;
  }

  // A retry leaves the urgent lanes, where an outage would pile up rows that every claim must pass.
  void fail(const RenderFailure& failure) {
    Duration delay = retry_delay(was_.attempts, failure.kind, result_.routine_interval);
    double priority = priority::kRoutine;
    for (const Incident& incident : context_.evidence.incidents) {
      if (std::ranges::find(incident.sentinels, was_.id) == incident.sentinels.end()) continue;
      delay = std::min(delay, sentinel_gap(incident, now_));
      priority = priority::kHeld;
    }
    schedule(now_ + std::max(delay, result_.retry_after.value_or(0ms)), priority);
    target_.failure = failure.reason;
    target_.failed_at = now_;
    if (!was_.rendered_at || was_.generation > was_.rendered_generation)
      target_.interval = kIntervalWhileFailing;
    Verdict& verdict = decision_.verdict;
    verdict.outcome =
        failure.kind == RenderFailure::Kind::rejected ? RenderOutcome::rejected : RenderOutcome::failed;
    verdict.reason = failure.reason;
    // A page that fails again is no news about the site.
    if (failure.kind == RenderFailure::Kind::origin_down && was_.attempts <= 1)
      verdict.site_in_trouble = true;
    if (failure.kind == RenderFailure::Kind::rejected) verdict.site_in_trouble = false;
  }

  // False if the result is to be believed.
  bool hold(Worsening worse) {
    const Suspect suspect{was_.id,        was_.site,          route_,         result_.url, std::move(worse),
                          old_.suspicion, was_.rendered_from, *was_.leased_at};
    Ruling ruling = rule_on(suspect, context_.evidence, context_.policy.hold, now_);
    decision_.accepted = std::move(ruling.accepted);
    believed_worse_ = suspect.worsening.kind < Kind::replaced;
    if (!ruling.held) return false;
    schedule(std::max(ruling.look_again, now_ + result_.retry_after.value_or(0ms)),
             ruling.parked ? priority::kRoutine : priority::kHeld);
    // One attempt is enough for requests to leave it alone until it is due.
    target_.attempts = 1;
    target_.failure.reset();
    target_.failed_at.reset();
    decision_.verdict = {.outcome = RenderOutcome::held, .reason = suspect.worsening.reason};
    if (ruling.held->incident && (!old_.suspicion || old_.suspicion->incident != ruling.held->incident))
      decision_.verdict.site_in_trouble = true;
    decision_.page.suspicion = std::move(ruling.held);
    decision_.summoned = std::move(ruling.summoned);
    decision_.began = std::move(ruling.began);
    return true;
  }

  void follow_incidents() {
    if (decision_.began)
      decision_.events.push_back({Event::Type::incident_began, was_.site, {}, decision_.began->id});
    if (target_.failed_at) return;
    const auto& suspicion = decision_.page.suspicion;
    for (const Incident& incident : context_.evidence.incidents) {
      if (std::ranges::find(incident.sentinels, was_.id) == incident.sentinels.end()) continue;
      if (suspicion && suspicion->incident == incident.id) continue;
      decision_.ended.push_back(incident);
      decision_.events.push_back({Event::Type::incident_ended, was_.site, {}, incident.id});
    }
  }

  // The decision's own copy of a source, or null if it was removed as unused a moment ago.
  Source* touch(SourceId id) {
    const auto found = context_.sources.rows.find(id);
    if (found == context_.sources.rows.end()) return nullptr;
    return &decision_.sources.rows.try_emplace(id, found->second).first->second;
  }

  History& prior_of(const Source& source) {
    const ShapeId shape = source.shape.value_or(ShapeId{});
    const auto [place, added] = decision_.sources.priors.try_emplace(shape);
    if (const auto found = context_.sources.priors.find(shape);
        added && found != context_.sources.priors.end())
      place->second = found->second;
    return place->second;
  }

  void link_sources() {
    std::vector<Baseline>& baselines = decision_.page.baselines;
    baselines.clear();
    std::vector<std::pair<Source*, Moves>> moved;
    for (const Input* input : inputs_) {
      Source* source = touch(input->source.id);
      behind_ = behind_ || source == nullptr;
      if (source == nullptr) continue;
      const bool usable = input->reading && !(context_.policy.dry_run && source->last);
      RenderReading reading = on_render(*source, prior_of(*source), usable ? &*input->reading : nullptr,
                                        baseline(source->id), *was_.leased_at, now_);
      behind_ = behind_ || reading.behind;
      withheld_ = withheld_ || (reading.behind && source->last && source->last->withholds);
      baselines.push_back(std::move(reading.baseline));
      moved.emplace_back(source, std::move(reading.moves));
    }
    const auto is_cause = [](const Source& source, const Moves& moves) {
      return moves.others || std::ranges::any_of(moves.restless, [&](const std::string& field) {
               return source.history.at(field).effect != FieldHistory::Effect::hidden;
             });
    };
    std::set<SourceId> causes;
    for (const auto& [source, moves] : moved) {
      if (is_cause(*source, moves)) causes.insert(source->id);
    }
    for (const Baseline& before : old_.baselines) {
      if (find_in(baselines, before.source, &Baseline::source) == nullptr) causes.insert(before.source);
    }
    explained_ = !causes.empty() || behind_;
    for (auto& [source, moves] : moved) {
      if (const Baseline* before = baseline(source->id)) {
        const bool other_cause = causes.size() > causes.count(source->id);
        on_trial(*source, prior_of(*source),
                 {was_.id, std::move(moves), differs(&SnapshotFacts::gist), other_cause}, *before);
      }
      if (wants_repeat(*source)) decision_.verdict.repeat.push_back(source->id);
    }
    for (const FailedRequest& failed : failed_) keep_watching(failed);
  }

  // A page that was stored without a source is outdated once a probe finds that source well. If its next
  // render still fails, only the browser has the trouble, and the source is let go.
  void keep_watching(const FailedRequest& failed) {
    std::vector<Baseline>& baselines = decision_.page.baselines;
    Source* source = failed.source ? touch(failed.source->id) : nullptr;
    if (source == nullptr || find_in(baselines, source->id, &Baseline::source) != nullptr) return;
    const Baseline* before = baseline(source->id);
    if (before != nullptr && !differs(&SnapshotFacts::content_hash) && (before->tied || !before->version)) {
      baselines.push_back(*before);
    } else if (known_failure(failed.shape) == nullptr || (before != nullptr && !before->version)) {
      baselines.push_back({source->id});
      source->missed = true;
    } else if (source->kind == SourceKind::rule) {
      baselines.push_back({source->id, source->version});
    }
  }

  std::vector<Gap> gaps() const {
    if (!context_.policy.probing) return {{"Probes are off, by probe.interval or probe.dry_run."}};
    std::vector<Gap> gaps = result_.inputs.gaps;
    for (const FailedRequest& failed : failed_) {
      if (find_in(gaps, failed.shape, &Gap::failed) != nullptr) continue;
      const Gap* known = known_failure(failed.shape);
      gaps.push_back({fmt::format("When it was rendered, {}.", failed.what), failed.shape,
                      known != nullptr ? known->since : now_});
    }
    return gaps;
  }

  bool is_verified(const std::vector<Gap>& gaps) const {
    const std::vector<Baseline>& baselines = decision_.page.baselines;
    const auto watched = [&](const Baseline& one) {
      return one.tied && !decision_.sources.rows.at(one.source).ailment();
    };
    return gaps.empty() && !baselines.empty() && !context_.route_distrusted &&
           !decision_.verdict.missed_change && std::ranges::all_of(baselines, watched);
  }

  bool was_routine() const {
    return was_.priority == priority::kRoutine && was_.attempts == 1 &&
           was_.generation == was_.rendered_generation && !was_.backlog_rank;
  }

  // New text that no source accounts for was missed by the probes, unless the page differs each time it is
  // rendered. A second render tells which. True if that is needed.
  bool look_for_missed_change(const std::vector<Gap>& gaps) {
    if (old_.snapshots.empty()) return false;
    if (old_.snapshots[0].unexplained) {
      decision_.verdict.missed_change = !differs(&SnapshotFacts::gist);
      return false;
    }
    const bool watched =
        was_routine() && gaps.empty() && old_.snapshots[0].gaps.empty() &&
        std::ranges::all_of(old_.baselines, &Baseline::tied) &&
        (was_.probed_before || std::ranges::all_of(decision_.page.baselines, &Baseline::tied));
    return watched && !explained_ && differs(&SnapshotFacts::text_hash) && differs(&SnapshotFacts::gist);
  }

  Duration time_to_next_render(const std::vector<Gap>& gaps, bool gone) const {
    if (gone && !was_.listed) return std::max(target_.interval, kJunkInterval);
    // Witnesses can be wrong about a fault that strikes pages at random.
    Duration wait = believed_worse_ ? std::min(target_.interval, kSecondLook) : target_.interval;
    for (const Gap& gap : gaps) {
      if (gap.since && now_ - *gap.since < kSecondLook)
        wait = std::min(wait, now_ - *gap.since < kSoon ? kSoon : kSecondLook);
    }
    return wait;
  }

  // A change, refresh or hint that came after the lease was taken is not covered by its result.
  void cover_generation() {
    const bool overtaken = was_.generation > was_.lease_generation;
    const bool waits = behind_ || (was_.backlog_rank && (overtaken || was_.backlog_at > was_.leased_at));
    target_.rendered_generation = was_.lease_generation;
    target_.generation += behind_ ? 1 : 0;
    if (withheld_) target_.withheld_generation = target_.generation;
    target_.detected_at =
        overtaken || behind_ ? std::optional(was_.detected_at.value_or(now_)) : std::nullopt;
    target_.backlog_rank = waits ? std::optional(was_.demand) : std::nullopt;
    target_.backlog_at = waits ? std::optional(was_.backlog_at.value_or(now_)) : std::nullopt;
    if (was_.detected_at && !overtaken && !behind_)
      decision_.verdict.since_detection = now_ - *was_.detected_at;
  }

  void believe() {
    link_sources();
    const std::vector<Gap> gaps = this->gaps();
    const bool unexplained = look_for_missed_change(gaps);
    const bool gone = std::ranges::all_of(fresh_, is_gone);
    decision_.page.suspicion.reset();
    decision_.page.snapshots = fresh_;
    for (SnapshotFacts& facts : decision_.page.snapshots) {
      facts.route = route_;
      facts.gaps = gaps;
      facts.unexplained = unexplained;
    }
    cover_generation();
    target_.attempts = 0;
    target_.failure.reset();
    target_.failed_at.reset();
    target_.rendered_from = was_.leased_at;
    target_.rendered_at = now_;
    target_.not_html = fresh_.empty();
    target_.gone_since = gone ? std::optional(was_.gone_since.value_or(now_)) : std::nullopt;
    target_.verified = is_verified(gaps);
    target_.routine = result_.routine_interval;
    target_.interval = std::max(target_.routine, target_.verified ? context_.policy.verified_interval : 0ms);
    schedule(now_ + (unexplained ? 0ms : time_to_next_render(gaps, gone)), priority::kRoutine);
    report(gone);
  }

  void report(bool gone) {
    const bool had_page = !std::ranges::all_of(old_.snapshots, is_gone);
    if (gone == had_page) {
      using enum Event::Type;
      announce(gone ? page_gone : old_.snapshots.empty() ? page_added : page_back);
    } else if (!gone && differs(&SnapshotFacts::content_hash)) {
      announce(Event::Type::page_changed);
    }
    const bool written = std::ranges::any_of(fresh_, [&](const SnapshotFacts& facts) {
      return stored(facts.device) == nullptr || stored(facts.device)->etag != facts.etag;
    });
    Verdict& verdict = decision_.verdict;
    verdict.outcome = result_.failure ? RenderOutcome::rejected
                      : written       ? RenderOutcome::stored
                                      : RenderOutcome::unchanged;
    if (result_.failure) verdict.reason = result_.failure->reason;
    verdict.site_in_trouble = false;
    verdict.probed_before = was_.probed_before;
    if (was_.verified && was_.rendered_at) {
      const auto skipped = static_cast<int>((now_ - *was_.rendered_at) / result_.routine_interval);
      verdict.renders_saved = std::max(0, skipped - (was_routine() ? 1 : 0));
    }
  }

  const PageRows& old_;
  const Target& was_;
  const Result& result_;
  const ResultContext& context_;
  const WallTime now_;
  const RouteId route_;
  Decision decision_;
  Target& target_;

  std::vector<SnapshotFacts> fresh_;
  std::vector<const Input*> inputs_;
  std::vector<FailedRequest> failed_;
  bool believed_worse_ = false;
  bool behind_ = false;  // a source moved on during the render
  bool withheld_ = false;
  bool explained_ = false;  // the sources account for a change of the snapshot
};

}  // namespace

std::string_view name_of(RenderOutcome outcome) {
  constexpr std::array<std::string_view, 5> kNames{"stored", "unchanged", "rejected", "failed", "held"};
  return kNames.at(static_cast<std::size_t>(outcome));
}

Decision on_result(const PageRows& page, const Result& result, const ResultContext& context) {
  if (page.target.lease != result.lease.secret || page.target.lease_expires_at <= context.now) return {};
  return Judge(page, result, context).decide();
}

}  // namespace prerenderd
