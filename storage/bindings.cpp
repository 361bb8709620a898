#include "storage/bindings.h"

#include "scheduler/source/sighting.h"
#include "storage/page_changes.h"
#include "storage/sources.h"
#include "storage/spread.h"

namespace prerenderd::storage {

void bind_targets(Connection& connection, std::span<const Binding> bindings, Duration verified_interval) {
  if (bindings.empty()) return;
  std::vector<const SourceIdentity*> sources;
  for (const Binding& binding : bindings) {
    if (binding.source) sources.push_back(&*binding.source);
  }
  const Param targets = Param::array(bindings, &Binding::target);
  const Param wanted = Param::array(bindings, [](const Binding& binding) {
    return binding.source ? std::optional(binding.source->id) : std::nullopt;
  });
  connection.transaction([&] {
    create_sources(connection, sources);
    const auto untied = connection
                            .query(R"(
      WITH wanted AS (
        SELECT * FROM unnest($1::bigint[], $2::bigint[]) AS k(target_id, source_id)
      ), added AS (
        INSERT INTO baselines (source_id, target_id, version, noticed)
        SELECT source_id, target_id, s.version, s.version
        FROM wanted JOIN sources s ON s.id = source_id JOIN targets t ON t.id = target_id
        WHERE s.id = ANY($2::bigint[]) AND t.id = ANY($1::bigint[])
        ON CONFLICT DO NOTHING
      ), dropped AS (
        DELETE FROM baselines b USING wanted w
        WHERE b.target_id = ANY($1::bigint[]) AND b.target_id = w.target_id AND b.source_id IS DISTINCT FROM w.source_id
        RETURNING b.target_id
      )
      UPDATE targets SET tied = false WHERE tied AND id = ANY(ARRAY(SELECT target_id FROM dropped)) RETURNING id)",
                                   {targets, wanted})
                            .ids<TargetId>();
    log_page_changes(connection, reverify(connection, untied, verified_interval));
  });
}

std::optional<TargetId> bind_some(Connection& connection, const std::vector<Rule>& rules, TargetId from,
                                  Duration verified_interval) {
  constexpr std::size_t kTargets = 2000;
  const Rows rows = connection.query(R"(
    SELECT id, url, (SELECT s.id FROM baselines JOIN sources s ON s.id = source_id
                     WHERE target_id = t.id AND s.rule IS NOT NULL LIMIT 1)
    FROM targets t WHERE t.id >= $1 ORDER BY t.id LIMIT $2)",
                                     {from, kTargets});
  std::vector<Binding> wrong;
  for (const Row& row : rows) {
    Binding binding{row.as<TargetId>(0), rule_source(rules, row.view(1))};
    const bool right =
        binding.source ? !row.null(2) && row.as<SourceId>(2) == binding.source->id : row.null(2);
    if (!right) wrong.push_back(std::move(binding));
  }
  bind_targets(connection, wrong, verified_interval);
  return rows.size() < kTargets ? std::nullopt : std::optional(rows[kTargets - 1].as<TargetId>(0));
}

}  // namespace prerenderd::storage
