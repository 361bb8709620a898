#include "storage/probes.h"

#include "storage/noise.h"
#include "storage/page_changes.h"
#include "storage/sources.h"

namespace prerenderd::storage {
namespace {

const Probe kSampleLeft{.failure = "its sample page has gone or moved"};

struct NextSample {
  TargetId last{};
  std::string url;
};

// Another of the pages that share a shell, if there is one.
std::optional<NextSample> next_sample(Connection& connection, SourceId shell) {
  const Rows rows = connection.query(R"(
    SELECT sample, url FROM (
      SELECT s.url AS sample, t.url FROM sources s JOIN baselines ON source_id = s.id JOIN targets t ON t.id = target_id
      WHERE s.id = $1 AND t.url <> s.url AND strpos(t.url, '#') = 0 LIMIT 100) pages
    ORDER BY random() LIMIT 1)",
                                     {shell});
  if (rows.empty()) return std::nullopt;
  return NextSample{TargetId{stable_hash(rows[0].view(0))}, rows[0].text(1)};
}

}  // namespace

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
    std::vector<Detection> departed;
    for (ProbeRecord& record : probes) {
      const auto found = states.find(record.source);
      if (found == states.end()) {
        recorded.outcomes.push_back(ProbeOutcome::unchanged);  // its last page is gone
        continue;
      }
      SourceState& state = found->second;
      record.probe.sent_at = now - record.age;
      // One page that is gone, has moved or fails says nothing about the shell of the others.
      const bool left = record.probe.reading.fields.contains(std::string(kStatusField));
      const bool replace = state.shell && !dry_run && (left || record.probe.result == Probe::Result::failed);
      const auto next = replace ? next_sample(connection, state.id) : std::nullopt;
      if (next) state.url = next->url;
      if (next && left) departed.push_back({next->last, state.id});
      // The record stays as it is, for a second run after a deadlock.
      const Probe& probe = next && left ? kSampleLeft : record.probe;
      const ProbeOutcome outcome = apply_probe(state, probe, noise.masked(state), dry_run, now);
      recorded.outcomes.push_back(outcome);
      if (state.shape_id && outcome != ProbeOutcome::failed && !dry_run) {
        noise.note_probe(*state.shape_id, restless_fields(state));
      }
      if (record.reschedule) state.due_at = record.reschedule(state, now);
      if (state.spread) spreading.push_back(state.id);
    }
    save_sources(connection, states);
    recorded.spread = spread(connection, spreading, verified_interval);
    outdate(connection, departed, recorded.spread);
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
