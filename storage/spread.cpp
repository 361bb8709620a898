#include "storage/spread.h"

#include <map>
#include <set>

#include "storage/page_changes.h"

namespace prerenderd::storage {
namespace {

// Keeps a transaction to some tens of milliseconds, however many pages share a source.
constexpr std::size_t kTargetsPerStep = 2000;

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
    ), noticed AS (
      UPDATE baselines b SET noticed = greatest(noticed, k.version) FROM behind k
      WHERE b.source_id = k.source_id AND b.target_id = k.target_id
    )
    UPDATE targets t
    SET generation = generation + 1,
        withheld_generation = CASE WHEN k.withholds THEN generation + 1 ELSE withheld_generation END,
        detected_at = coalesce(detected_at, now()), backlog_at = coalesce(backlog_at, now()),
        backlog_rank = demand_now(demand, asked_at)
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

}  // namespace

Spread spread(Connection& connection, std::span<const SourceId> sources, Duration verified_interval) {
  if (sources.empty()) return {};
  // The lateral join yields each source's rows together, so only the last source can be cut short.
  const std::size_t limit = sources.size() + kTargetsPerStep;
  const Rows reached = connection.query(R"(
    SELECT s.id, b.target_id, b.noticed < s.version, s.version, s.withholds
    FROM sources s LEFT JOIN LATERAL (
      SELECT target_id, noticed FROM baselines WHERE source_id = s.id AND target_id >= s.spread_from
      ORDER BY target_id LIMIT $2) b ON true
    WHERE s.id = ANY($1::bigint[]) LIMIT $2)",
                                        {Param::array(sources), limit});

  std::map<SourceId, std::optional<TargetId>> resume_from;
  std::vector<TargetId> targets;
  std::vector<TargetId> outdated;
  std::vector<Behind> behind;
  for (const Row& row : reached) {
    resume_from[row.as<SourceId>(0)];
    if (row.null(1)) continue;
    targets.push_back(row.as<TargetId>(1));
    if (!row.boolean(2)) continue;
    behind.push_back({row.as<SourceId>(0), targets.back(), row.as<int>(3), row.boolean(4)});
    outdated.push_back(targets.back());
  }
  Spread result{.unfinished = reached.size() == limit};
  if (result.unfinished && !reached[limit - 1].null(1))
    resume_from[reached[limit - 1].as<SourceId>(0)] = targets.back();

  connection.query(R"(
    SELECT FROM targets WHERE id = ANY($1::bigint[]) AND (tied OR verified OR id = ANY($2::bigint[]))
    ORDER BY id FOR NO KEY UPDATE)",
                   {Param::array(targets), Param::array(outdated)});
  result.detections = mark_outdated(connection, behind);
  result.touched = reverify(connection, targets, verified_interval);
  for (const Detection& detection : result.detections) result.touched.push_back(detection.target);
  log_page_changes(connection, result.touched);
  connection.query(R"(
    UPDATE sources s SET spread_from = k.target FROM unnest($1::bigint[], $2::bigint[]) AS k(id, target) WHERE s.id = k.id)",
                   {Param::array(resume_from, [](auto& pair) { return pair.first; }),
                    Param::array(resume_from, [](auto& pair) { return pair.second; })});
  return result;
}

void outdate(Connection& connection, std::span<const Detection> pages, Spread& spread) {
  for (const Detection& page : pages) {
    for (const Detection& detection : mark_outdated(connection, {{page.source, page.target, 0, false}})) {
      spread.detections.push_back(detection);
      spread.touched.push_back(detection.target);
      log_page_changes(connection, {&detection.target, 1});
    }
  }
}

Spread continue_spreading(Connection& connection, Duration verified_interval) {
  constexpr std::size_t kSources = 500;
  Spread result;
  connection.transaction([&] {
    const auto sources = connection
                             .query(
                                 "SELECT id FROM sources WHERE spread_from IS NOT NULL ORDER BY id LIMIT $1 "
                                 "FOR NO KEY UPDATE SKIP LOCKED",
                                 {kSources})
                             .ids<SourceId>();
    result = spread(connection, sources, verified_interval);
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
      WHERE id = ANY($1::bigint[]) AND (tied OR verified) AND verified <> is_verifiable(id, tied, route)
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

}  // namespace prerenderd::storage
