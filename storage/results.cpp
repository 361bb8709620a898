#include "storage/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "storage/outcomes.h"
#include "storage/page_changes.h"
#include "storage/sightings.h"
#include "storage/snapshots.h"

namespace prerenderd::storage {
namespace {

// Whether at least `renders` leases came before this one with no good result, the last for this reason.
bool has_lasted(const Held& lease, const std::string& reason, int renders) {
  return lease.attempts > renders && lease.last_failure == reason;
}

class Completion {
 public:
  Completion(Connection& connection, std::span<const Result* const> results, bool dry_run)
      : connection_(connection),
        sightings_(connection, results, dry_run),
        held_(lock_leases(connection, results)) {
    std::vector<TargetId> targets;
    targets.reserve(held_.size());
    for (const auto& [target, lease] : held_) targets.push_back(target);
    facts_ = snapshot_facts(connection, targets);
    sightings_.load_baselines(targets);
    for (const Result* result : results) stored_.verdicts.push_back(judge(*result));
  }

  StoredResults write(Duration verified_interval) {
    write_snapshots(connection_, writes_);
    note_shrinks(connection_, shrinks_);
    delete_snapshots(connection_, unwanted_);
    write_successes(connection_, successes_, stored_);
    write_failures(connection_, failures_);
    distrust(connection_, distrusted_);
    const std::vector<SourceId> spreading = sightings_.save();

    std::vector<TargetId> tied;
    for (const Success& success : successes_) {
      if (success.tied) tied.push_back(success.target);
    }
    reverify(connection_, tied, verified_interval);
    log_page_changes(connection_, stored_.targets);
    stored_.spread = spread(connection_, spreading, verified_interval);
    return std::move(stored_);
  }

 private:
  const SnapshotFacts* stored_facts(TargetId target, Device device) const {
    const auto found = facts_.find({target, device});
    return found == facts_.end() ? nullptr : &found->second;
  }

  bool has_snapshot(TargetId target) const {
    const auto first = facts_.lower_bound({target, Device{}});
    return first != facts_.end() && first->first.first == target;
  }

  std::optional<RenderFailure> check_doubts(const Result& result, const Held& lease) {
    const auto reject_until = [&](int renders, const std::string& why) -> std::optional<RenderFailure> {
      std::string reason = why + "; it is stored if that lasts";
      if (has_lasted(lease, reason, renders)) return std::nullopt;
      return RenderFailure{RenderFailure::Kind::rejected, std::move(reason)};
    };
    const auto same = [&](const Snapshot& snapshot) {
      const SnapshotFacts* before = stored_facts(result.lease.target, snapshot.facts.device);
      return before != nullptr && before->content_hash == snapshot.facts.content_hash;
    };
    if (std::ranges::all_of(result.snapshots, same)) return std::nullopt;
    if (!result.doubt.empty()) return reject_until(kRendersToBelieveGone, result.doubt);
    const auto blame = sightings_.blame(result, lease.leased_at, lease.tied);
    if (!blame || !has_snapshot(result.lease.target)) return std::nullopt;
    return reject_until(renders_to_believe(blame->other_cause), "the page changed after " + blame->what);
  }

  std::optional<RenderFailure> check_shrinks(const Result& result) {
    std::optional<RenderFailure> failure;
    for (const Snapshot& snapshot : result.snapshots) {
      const SnapshotFacts* before = stored_facts(result.lease.target, snapshot.facts.device);
      if (before == nullptr) continue;
      if (shrank_unconfirmed(*before, snapshot.facts)) {
        shrinks_.push_back({result.lease.target, before->device, snapshot.facts.text_bytes});
        failure = {
            RenderFailure::Kind::rejected,
            fmt::format("its text shrank from {} to {} bytes; it is stored if the next render shows the same",
                        before->text_bytes, snapshot.facts.text_bytes)};
      } else if (before->shrunk_to && before->etag == snapshot.facts.etag) {
        shrinks_.push_back({result.lease.target, before->device, std::nullopt});
      }
    }
    return failure;
  }

  Verdict judge(const Result& result) {
    const TargetId target = result.lease.target;
    const auto found = held_.find(target);
    if (found == held_.end() || found->second.secret != result.lease.secret) return {};
    const Held lease = held_.extract(found).mapped();
    stored_.targets.push_back(target);

    auto failure = result.failure ? result.failure : check_shrinks(result);
    if (auto doubt = check_doubts(result, lease)) failure = std::move(doubt);
    if (!failure) return succeed(result, lease);
    // One odd answer must not cost a page its snapshot.
    if (failure->kind == RenderFailure::Kind::not_html &&
        (!has_snapshot(target) || has_lasted(lease, failure->reason, 1))) {
      succeed(result, lease);
    } else {
      failures_.push_back(
          {target, retry_delay(lease.attempts, failure->kind, result.routine_interval), failure->reason});
    }
    const bool broke =
        failure->kind == RenderFailure::Kind::failed || failure->kind == RenderFailure::Kind::origin_down;
    return {broke ? RenderOutcome::failed : RenderOutcome::rejected, failure->reason, lease.attempts > 1};
  }

  Verdict succeed(const Result& result, const Held& lease) {
    const TargetId target = result.lease.target;
    std::optional<bool> changed;
    bool text_changed = false;
    bool written = false;
    bool gone = true;
    for (const Snapshot& snapshot : result.snapshots) {
      const SnapshotFacts* before = stored_facts(target, snapshot.facts.device);
      gone = gone && (snapshot.facts.status == 404 || snapshot.facts.status == 410);
      if (before != nullptr) {
        changed = changed == true || before->content_hash != snapshot.facts.content_hash;
        text_changed = text_changed || before->text_hash != snapshot.facts.text_hash;
      }
      if (before == nullptr || before->etag != snapshot.facts.etag)
        writes_.push_back({target, &snapshot}), written = true;
    }
    for (auto old = facts_.lower_bound({target, Device{}}); old != facts_.end() && old->first.first == target;
         ++old) {
      const auto same_device = [&](const Snapshot& snapshot) {
        return snapshot.facts.device == old->first.second;
      };
      if (std::ranges::none_of(result.snapshots, same_device)) unwanted_.push_back(old->first);
    }

    const auto sources = sightings_.apply(result, lease.leased_at, changed);
    successes_.push_back({target, result.routine_interval / 1s, stable_hash(result.route),
                          result.tied && !sources.untied, gone, result.snapshots.empty(), sources});
    const bool watched = lease.routine && lease.tied && (result.tied || lease.probed_before);
    const bool missed = watched && text_changed && !sources.explained && !sources.behind;
    if (missed) distrusted_.insert(result.route);
    const auto skipped = static_cast<int>(lease.age / result.routine_interval) - (lease.routine ? 1 : 0);
    return {.outcome = written ? RenderOutcome::stored : RenderOutcome::unchanged,
            .since_detection = sources.behind ? std::nullopt : lease.since_detection,
            .renders_saved = lease.verified ? std::max(0, skipped) : 0,
            .missed_change = missed,
            .probed_before = lease.probed_before};
  }

  Connection& connection_;
  Sightings sightings_;
  std::unordered_map<TargetId, Held> held_;
  std::map<SnapshotKey, SnapshotFacts> facts_;
  std::vector<SnapshotWrite> writes_;
  std::vector<ShrinkNote> shrinks_;
  std::vector<SnapshotKey> unwanted_;
  std::vector<Success> successes_;
  std::vector<Failure> failures_;
  std::set<std::string> distrusted_;
  StoredResults stored_;
};

}  // namespace

StoredResults store_results(Connection& connection, std::span<const Result* const> results,
                            const ResultOptions& options) {
  StoredResults stored;
  connection.transaction(
      [&] { stored = Completion(connection, results, options.dry_run).write(options.verified_interval); });
  return stored;
}

}  // namespace prerenderd::storage
