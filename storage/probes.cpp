#include "storage/probes.h"

#include "storage/noise.h"
#include "storage/page_changes.h"
#include "storage/sources.h"

namespace prerenderd::storage {

RecordedProbes record_probes(Connection& connection, std::vector<ProbeRecord> probes, bool dry_run,
                             Duration verified_interval) {
  std::map<SourceId, std::optional<std::int64_t>> expected;
  for (const ProbeRecord& record : probes) expected[record.source] = fingerprint(record.probe.reading.fields);

  RecordedProbes recorded;
  connection.transaction([&] {
    recorded = {};
    auto [states, now] = lock_sources(connection, expected);
    NoiseBook noise(connection);
    std::set<NoiseBook::ShapeId> shapes;
    for (const auto& [id, state] : states) {
      if (state.shape_id) shapes.insert(*state.shape_id);
    }
    noise.load(shapes);

    std::vector<SourceId> spreading;
    for (ProbeRecord& record : probes) {
      const auto found = states.find(record.source);
      if (found == states.end()) {
        recorded.outcomes.push_back(ProbeOutcome::unchanged);  // its last page is gone
        continue;
      }
      SourceState& state = found->second;
      record.probe.sent_at = now - record.age;
      const ProbeOutcome outcome =
          apply_probe(state, record.probe, noise.masked(state.shape_id), dry_run, now);
      recorded.outcomes.push_back(outcome);
      if (state.shape_id && outcome != ProbeOutcome::failed && !dry_run) {
        noise.note_probe(*state.shape_id, restless_fields(state));
      }
      if (record.reschedule) state.due_at = record.reschedule(state, now);
      if (state.spread) spreading.push_back(state.id);
    }
    save_sources(connection, states);
    recorded.spread = spread(connection, spreading, verified_interval);
    noise.save();
  });
  return recorded;
}

std::vector<TargetId> tie_targets(Connection& connection, std::span<const TargetId> targets,
                                  Duration verified_interval) {
  std::vector<TargetId> verified;
  connection.transaction([&] {
    const auto tied = connection
                          .query(R"(
      UPDATE targets SET tied = true
      WHERE id IN (SELECT id FROM targets
                   WHERE id = ANY($1::bigint[]) AND probed_before AND attempts = 0 AND generation = rendered_generation
                   ORDER BY id FOR NO KEY UPDATE)
      RETURNING id)",
                                 {Param::array(targets)})
                          .ids<TargetId>();
    verified = reverify(connection, tied, verified_interval);
    log_page_changes(connection, verified);
  });
  return verified;
}

}  // namespace prerenderd::storage
