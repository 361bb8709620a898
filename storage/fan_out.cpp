#include "storage/fan_out.h"

#include <map>

#include "storage/events.h"

namespace prerenderd::storage {
namespace {

// Keeps a transaction to some tens of milliseconds, however many pages share a source.
constexpr std::size_t kTargetsPerStep = 2000;

// Within this many, the most requested pages are triggered first.
constexpr int kShortBacklog = 20'000;

constexpr TargetId kFirstTarget{INT64_MIN};

struct Behind {
  SourceId source;
  TargetId target;
  int version;
  bool withholds;
};

std::vector<Detection> mark_outdated(Connection& connection, const std::vector<Behind>& behind) {
  if (behind.empty()) return {};
  const Rows rows =
      connection.query(R"(
    WITH behind AS (
      SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::int[], $4::boolean[]) AS k(source_id, target_id, version, withholds)
    ), baselined AS (
      UPDATE baselines b SET version = greatest(b.version, k.version) FROM behind k
      WHERE b.source_id = k.source_id AND b.target_id = k.target_id
    )
    UPDATE targets t
    SET generation = generation + 1,
        withheld_generation = CASE WHEN k.withholds THEN generation + 1 ELSE withheld_generation END,
        detected_at = coalesce(detected_at, now()), backlog_at = coalesce(backlog_at, now()),
        backlog_rank = greatest(backlog_rank, demand_now(demand, asked_at))
    FROM (SELECT target_id, min(source_id) AS source_id, bool_or(withholds) AS withholds FROM behind GROUP BY 1) k
    WHERE t.id = k.target_id
    RETURNING t.id, k.source_id, t.backlog_rank)",
                       {Param::array(behind, &Behind::source), Param::array(behind, &Behind::target),
                        Param::array(behind, &Behind::version), Param::array(behind, &Behind::withholds)});
  std::vector<Detection> detections;
  for (const Row& row : rows) {
    detections.push_back({row.as<TargetId>(0), row.as<SourceId>(1), static_cast<float>(row.real(2))});
  }
  return detections;
}

FanOut step(Connection& connection, std::span<const SourceId> sources, bool from_start,
            Duration verified_interval) {
  if (sources.empty()) return {};
  const Connection::KeepPlans plan_each(connection, false);
  // The lateral join yields each source's rows together, so only the last source can be cut short.
  const std::size_t limit = sources.size() + kTargetsPerStep;
  const Rows reached = connection.query(
      R"(
    SELECT s.id, b.target_id, coalesce(b.version < s.version, NOT s.missed), s.version, s.withholds
    FROM sources s LEFT JOIN LATERAL (
      SELECT target_id, version FROM baselines
      WHERE source_id = s.id AND target_id >= CASE WHEN $3 AND NOT (s.fan_out_paced AND s.changed_at >= now() - interval '1 ms')
                                                     THEN $4 ELSE s.fan_out_from END
      ORDER BY target_id LIMIT $2) b ON true
    WHERE s.id = ANY($1::bigint[]) LIMIT $2)",
      {Param::array(sources), limit, from_start, kFirstTarget});

  std::map<SourceId, std::optional<TargetId>> resume_from;
  if (from_start) {
    for (const SourceId source : sources) resume_from[source] = kFirstTarget;
  }
  std::vector<TargetId> targets;
  std::vector<TargetId> outdated;
  std::vector<Behind> behind;
  for (const Row& row : reached) {
    resume_from[row.as<SourceId>(0)].reset();
    if (row.null(1)) continue;
    targets.push_back(row.as<TargetId>(1));
    if (!row.boolean(2)) continue;
    behind.push_back({row.as<SourceId>(0), targets.back(), row.as<int>(3), row.boolean(4)});
    outdated.push_back(targets.back());
  }
  FanOut result{.unfinished = reached.size() == limit};
  if (result.unfinished && !reached[limit - 1].null(1))
    resume_from[reached[limit - 1].as<SourceId>(0)] = targets.back();

  connection.query("SELECT FROM targets WHERE id = ANY($1::bigint[]) ORDER BY id FOR NO KEY UPDATE",
                   {Param::array(outdated)});
  result.detections = mark_outdated(connection, behind);
  result.touched = reverify(connection, targets, verified_interval);
  for (const Detection& detection : result.detections) result.touched.push_back(detection.target);
  touch_pages(connection, result.touched);
  // A source that this step did not reach has the first target as its place.
  for (const Row& row : connection.query(
           R"(
         WITH k AS (
           SELECT s.id, target, CASE WHEN $3 THEN changed ELSE fan_out_paced END AS paced,
                  CASE WHEN $3 THEN changed AND fan_out_paced ELSE fan_out_again END AS again
           FROM unnest($1::bigint[], $2::bigint[]) AS k(id, target) JOIN sources s ON s.id = k.id,
                LATERAL (SELECT coalesce(changed_at >= now() - interval '1 ms', false) AS changed) c
           WHERE s.id = ANY($1::bigint[]) AND coalesce(target, fan_out_from) IS NOT NULL)
         UPDATE sources s
         SET fan_out_from = CASE WHEN target = $4 AND again THEN fan_out_from WHEN again THEN coalesce(target, $4) ELSE target END,
             fan_out_again = again AND target IS NOT NULL, fan_out_paced = paced AND (again OR target IS NOT NULL)
         FROM k WHERE s.id = k.id RETURNING fan_out_from IS NOT NULL)",
           {Param::array(resume_from, [](auto& pair) { return pair.first; }),
            Param::array(resume_from, [](auto& pair) { return pair.second; }), from_start, kFirstTarget}))
    result.unfinished = result.unfinished || row.boolean(0);
  return result;
}

}  // namespace

FanOut fan_out(Connection& connection, std::span<const SourceId> sources, std::span<const Detection> pages,
               Duration verified_interval) {
  FanOut result = step(connection, sources, true, verified_interval);
  // Lookups see a change before its fan-out arrives, but memory caches must be told to look.
  result.touched_any = result.unfinished && !connection
                                                 .query(R"(
    SELECT FROM sources WHERE id = ANY($1::bigint[]) AND fan_out_from IS NOT NULL AND changed_at >= now() - interval '1 ms')",
                                                        {Param::array(sources)})
                                                 .empty();
  if (result.touched_any) touch_any_page(connection);
  for (const Detection& page : pages) {
    for (const Detection& detection : mark_outdated(connection, {{page.source, page.target, 0, false}})) {
      result.detections.push_back(detection);
      result.touched.push_back(detection.target);
      touch_pages(connection, {&detection.target, 1});
    }
  }
  return result;
}

FanOut continue_fan_outs(Connection& connection, Duration verified_interval) {
  constexpr std::size_t kSources = 500;
  FanOut result;
  connection.transaction([&] {
    const auto sources = connection
                             .query(
                                 R"(
      SELECT id FROM sources s
      WHERE fan_out_from IS NOT NULL AND (NOT fan_out_paced OR NOT EXISTS (
        SELECT FROM targets WHERE site = s.site AND backlog_rank IS NOT NULL ORDER BY backlog_rank DESC OFFSET $2))
      ORDER BY id LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED)",
                                 {kSources, kShortBacklog})
                             .ids<SourceId>();
    result = step(connection, sources, false, verified_interval);
    result.unfinished = result.unfinished || sources.size() == kSources;
  });
  return result;
}

std::vector<TargetId> reverify(Connection& connection, std::span<const TargetId> targets,
                               Duration verified_interval) {
  if (targets.empty()) return {};
  // Only a due time that the old interval set moves; a trigger's, a lease's or a retry's stays.
  return connection
      .query(R"(
    WITH flipped AS (
      SELECT id, CASE WHEN verified THEN routine_s ELSE greatest(routine_s, $2::int) END AS seconds FROM targets
      WHERE id = ANY($1::bigint[]) AND verified <> is_verifiable(id)
      ORDER BY id FOR NO KEY UPDATE
    )
    UPDATE targets t
    SET verified = NOT verified, interval_s = seconds,
        due_at = CASE WHEN due_at = rendered_at + make_interval(secs => interval_s)
                      THEN rendered_at + make_interval(secs => seconds) ELSE due_at END
    FROM flipped WHERE t.id = flipped.id RETURNING t.id)",
             {Param::array(targets), verified_interval / 1s})
      .ids<TargetId>();
}

std::optional<std::vector<TargetId>> apply_distrust(Connection& connection, Duration verified_interval) {
  constexpr std::size_t kScanned = 5000;
  std::optional<std::vector<TargetId>> changed;
  connection.transaction([&] {
    const Rows next = connection.query(
        "SELECT route, apply_from FROM distrusted_routes WHERE apply_from IS NOT NULL LIMIT 1 FOR UPDATE "
        "SKIP LOCKED");
    if (next.empty()) return;
    const Rows scanned = connection.query(
        "SELECT target_id, route = $1 FROM snapshots WHERE target_id >= $2 ORDER BY target_id LIMIT $3",
        {next[0].integer(0), next[0].integer(1), kScanned});
    std::vector<TargetId> verified;
    for (const Row& row : scanned) {
      if (row.boolean(1)) verified.push_back(row.as<TargetId>(0));
    }
    changed = reverify(connection, verified, verified_interval);
    touch_pages(connection, *changed);
    connection.query(
        "UPDATE distrusted_routes SET apply_from = $2 WHERE route = $1",
        {next[0].integer(0),
         scanned.size() < kScanned ? std::nullopt : std::optional(scanned[kScanned - 1].integer(0))});
  });
  return changed;
}

}  // namespace prerenderd::storage
