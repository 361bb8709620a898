#include "storage/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "storage/page_changes.h"
#include "storage/sightings.h"
#include "storage/snapshots.h"

namespace prerenderd::storage {
namespace {

// A target under a good lease.
struct Held {
  std::int64_t secret = 0;
  WallTime leased_at{};
  int attempts = 0;
  bool routine = false;  // nothing but its interval brought this render
  bool tied = false;
  bool verified = false;
  bool probed_before = false;
  Duration age{};
  std::optional<Duration> since_detection;
};

struct Success {
  TargetId target{};
  std::int64_t routine_seconds = 0;
  std::int64_t route = 0;
  bool tied = false;
  bool gone = false;
  bool not_html = false;
  Sightings::Applied sources;
};

struct Failure {
  TargetId target{};
  Duration delay{};
  std::string reason;
};

std::unordered_map<TargetId, Held> lock_leases(Connection& connection,
                                               std::span<const Result* const> results) {
  std::unordered_map<TargetId, Held> held;
  for (const Row& row :
       connection.query(R"(
         SELECT id, lease, date_part('epoch', date_trunc('milliseconds', leased_at)), attempts,
                priority = 0 AND attempts = 1 AND generation = rendered_generation AND backlog_rank IS NULL,
                tied, verified, probed_before, date_part('epoch', now() - rendered_at),
                CASE WHEN generation = lease_generation THEN date_part('epoch', now() - detected_at) END
         FROM targets WHERE id = ANY($1::bigint[]) AND lease_expires_at > now() ORDER BY id FOR NO KEY UPDATE)",
                        {Param::array(results, [](const Result* result) { return result->lease.target; })})) {
    held[row.as<TargetId>(0)] = {row.integer(1),
                                 WallTime(row.duration(2)),
                                 row.as<int>(3),
                                 row.boolean(4),
                                 row.boolean(5),
                                 row.boolean(6),
                                 row.boolean(7),
                                 row.duration(8),
                                 row.null(9) ? std::nullopt : std::optional(row.duration(9))};
  }
  return held;
}

// A change, refresh or hint that came after the lease was taken is not covered by its result.
void write_successes(Connection& connection, const std::vector<Success>& successes, StoredResults& stored) {
  if (successes.empty()) return;
  const Rows rows = connection.query(
      R"(
    WITH done AS (
      SELECT r.*, generation > lease_generation OR r.behind AS outdated,
             r.behind OR (backlog_rank IS NOT NULL AND (generation > lease_generation OR backlog_at > leased_at)) AS waits
      FROM unnest($1::bigint[], $2::int[], $3::bigint[], $4::boolean[], $5::boolean[], $6::boolean[], $7::boolean[],
                  $8::boolean[]) AS r(id, routine_s, route, tied, gone, not_html, behind, withholds)
      JOIN targets USING (id) WHERE id = ANY($1::bigint[])
    )
    UPDATE targets t
    SET lease = NULL, lease_expires_at = NULL, attempts = 0, failure = NULL, failed_at = NULL,
        rendered_from = leased_at, rendered_at = now(), rendered_generation = lease_generation,
        generation = generation + behind::int,
        withheld_generation = CASE WHEN withholds THEN generation + 1 ELSE withheld_generation END,
        detected_at = CASE WHEN outdated THEN coalesce(detected_at, now()) END,
        backlog_rank = CASE WHEN waits THEN demand_now(demand, asked_at) END,
        backlog_at = CASE WHEN waits THEN coalesce(backlog_at, now()) END,
        due_at = now() + make_interval(secs => CASE WHEN requeue THEN 0 ELSE d.routine_s END),
        priority = CASE WHEN requeue THEN priority ELSE 0 END, requeue = false,
        interval_s = d.routine_s, routine_s = d.routine_s, route = d.route, tied = d.tied, verified = false,
        gone_since = CASE WHEN gone THEN coalesce(gone_since, now()) END, not_html = d.not_html
    FROM done d WHERE t.id = d.id
    RETURNING due_at <= now(), waits)",
      {Param::array(successes, &Success::target), Param::array(successes, &Success::routine_seconds),
       Param::array(successes, &Success::route), Param::array(successes, &Success::tied),
       Param::array(successes, &Success::gone), Param::array(successes, &Success::not_html),
       Param::array(successes, [](const Success& success) { return success.sources.behind; }),
       Param::array(successes, [](const Success& success) { return success.sources.withholds; })});
  for (const Row& row : rows) {
    stored.due_again = stored.due_again || row.boolean(0);
    stored.backlog_grew = stored.backlog_grew || row.boolean(1);
  }
}

// A retry leaves the urgent lane, where an outage would pile up rows that every claim must pass.
// A short interval keeps a page with no good snapshot ahead of routine work all the same.
void write_failures(Connection& connection, const std::vector<Failure>& failures) {
  if (failures.empty()) return;
  connection.query(R"(
    UPDATE targets t
    SET lease = NULL, lease_expires_at = NULL, failure = reason, failed_at = now(),
        due_at = CASE WHEN requeue THEN now() ELSE now() + delay END,
        interval_s = CASE WHEN rendered_at IS NULL OR generation > rendered_generation THEN 60 ELSE interval_s END,
        priority = CASE WHEN requeue THEN priority ELSE 0 END, requeue = false
    FROM unnest($1::bigint[], $2::interval[], $3::text[]) AS f(id, delay, reason) WHERE t.id = f.id)",
                   {Param::array(failures, &Failure::target), Param::array(failures, &Failure::delay),
                    Param::array(failures, &Failure::reason)});
}

void distrust(Connection& connection, const std::set<std::string>& routes) {
  if (routes.empty()) return;
  connection.query(R"(
    INSERT INTO distrusted_routes AS d (route, name, apply_from)
    SELECT route, name, -9223372036854775808 FROM unnest($1::bigint[], $2::text[]) AS r(route, name)
    ON CONFLICT (route) DO UPDATE SET missed = d.missed + 1, missed_at = now())",
                   {Param::array(routes, stable_hash), Param::array(routes)});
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

    const auto failure = result.failure ? result.failure : check_shrinks(result);
    if (!failure) return succeed(result, lease);
    const auto first = facts_.lower_bound({target, Device{}});
    const bool has_snapshot = first != facts_.end() && first->first.first == target;
    // One odd answer must not cost a page its snapshot.
    if (failure->kind == RenderFailure::Kind::not_html && (!has_snapshot || lease.attempts > 1)) {
      succeed(result, lease);
    } else {
      failures_.push_back(
          {target, retry_delay(lease.attempts, failure->kind, result.routine_interval), failure->reason});
    }
    const bool broke =
        failure->kind == RenderFailure::Kind::failed || failure->kind == RenderFailure::Kind::origin_down;
    return {broke ? RenderOutcome::failed : RenderOutcome::rejected, failure->reason};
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
        changed = changed == true || before->etag != snapshot.facts.etag;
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
    successes_.push_back({target, result.routine_interval / 1s, stable_hash(result.route), result.tied, gone,
                          result.snapshots.empty(), sources});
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
