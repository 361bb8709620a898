#include "storage/sightings.h"

#include <algorithm>
#include <list>

namespace prerenderd::storage {

Sightings::Sightings(Connection& connection, std::span<const Result* const> results, bool dry_run)
    : connection_(connection), dry_run_(dry_run), noise_(connection) {
  std::set<NoiseBook::ShapeId> shapes;
  for (const Result* result : results) {
    for (const Sighting& sighting : result->sources) {
      if (sighting.source.shape) shapes.insert(stable_hash(*sighting.source.shape));
    }
  }
  noise_.load(shapes);

  std::list<SourceIdentity> shells;
  std::vector<const SourceIdentity*> identities;
  std::map<SourceId, std::optional<std::int64_t>> expected;
  for (const Result* result : results) {
    for (const Sighting& sighting : result->sources) {
      const SourceIdentity* identity = &sighting.source;
      if (sighting.shell) {
        shells.push_back(sighting.source);
        shells.back().id = shell_id(*sighting.shell, noise_.masked(stable_hash(sighting.shell->shape)),
                                    result->lease.target);
        identity = &shells.back();
      }
      ids_[&sighting] = identity->id;
      const auto seen = sighting.seen ? std::optional(fingerprint(sighting.seen->fields)) : std::nullopt;
      const auto [place, first] = expected.try_emplace(identity->id, seen);
      if (first) identities.push_back(identity);
      if (place->second != seen) place->second.reset();
    }
  }
  create_sources(connection, identities);
  locked_ = lock_sources(connection, expected);
  // A shell keeps the shape of the first page that had it.
  for (const auto& [id, source] : locked_.states) {
    if (source.shape_id) shapes.insert(*source.shape_id);
  }
  noise_.load(shapes);
}

void Sightings::load_baselines(std::span<const TargetId> targets) {
  std::set<NoiseBook::ShapeId> shapes;
  for (const Row& row : connection_.query(R"(
         SELECT b.target_id, s.id, s.shape_id,
                CASE WHEN s.shape_id IS NOT NULL AND s.changed_at > t.rendered_at THEN s.last_change END
         FROM baselines b JOIN sources s ON s.id = b.source_id JOIN targets t ON t.id = b.target_id
         WHERE b.target_id = ANY($1::bigint[]))",
                                          {Param::array(targets)})) {
    Earlier& earlier = earlier_[row.as<TargetId>(0)][row.as<SourceId>(1)];
    earlier.moved = changed_fields(row.view(3));
    if (!row.null(2)) shapes.insert(earlier.shape.emplace(row.integer(2)));
  }
  noise_.load(shapes);
}

Sightings::Applied Sightings::apply(const Result& result, WallTime leased_at,
                                    std::optional<bool> snapshot_changed) {
  const TargetId target = result.lease.target;
  std::map<SourceId, Earlier> earlier = std::move(earlier_[target]);
  std::set<SourceId> linked;
  Applied applied;
  for (const Sighting& sighting : result.sources) {
    const auto found = locked_.states.find(ids_.at(&sighting));
    // It was removed as unused between its creation and the lock. A second render links it.
    applied.behind = applied.behind || found == locked_.states.end();
    if (found == locked_.states.end() || !linked.insert(found->first).second) continue;

    SourceState& source = found->second;
    const int noisy_renders = source.noisy_renders;
    const auto noisy_until = source.noisy_until;
    const bool counts = sighting.seen && !(dry_run_ && source.fingerprint);
    Sighted sighted = apply_sighting(source, counts ? &*sighting.seen : nullptr,
                                     noise_.masked(source.shape_id), leased_at, locked_.now);
    // The sampled page has stopped standing for the shell.
    if (sighting.shell && source.change) source.url = sighting.source.request.url;
    applied.explained = applied.explained || !sighted.differed.empty() || !earlier.contains(source.id);

    if (source.shape_id) {
      noise_.note_unstable(*source.shape_id, sighting.unstable);
      FieldNames moved = sighted.differed;
      if (earlier.contains(source.id)) moved.merge(earlier.at(source.id).moved);
      if (snapshot_changed) {
        noise_.mask(*source.shape_id, judge_noise(source, moved, noise_.suspects(*source.shape_id),
                                                  *snapshot_changed, locked_.now));
      }
      sighted.behind =
          sighted.behind && !std::ranges::includes(noise_.masked(source.shape_id), sighted.differed);
    }
    applied.behind = applied.behind || sighted.behind;
    applied.withholds = applied.withholds || (sighted.behind && source.last.withholds);
    if (source.rewritten || source.noisy_renders != noisy_renders || source.noisy_until != noisy_until) {
      altered_.insert(source.id);
    }
    kept_.push_back({source.id, target, source.last.rule_hash, source.version - (sighted.behind ? 1 : 0),
                     source.version});
    earlier.erase(source.id);
  }

  // Noise in a shell or in a URL gives the source a new id each time, so it shows only in the old one.
  for (const auto& [source, was] : earlier) {
    dropped_.push_back({source, target});
    applied.explained = true;
    if (!was.shape || snapshot_changed != false) continue;
    SourceState gone;
    noise_.mask(*was.shape, judge_noise(gone, was.moved, noise_.suspects(*was.shape), false, locked_.now));
  }
  return applied;
}

std::vector<SourceId> Sightings::save() {
  std::erase_if(locked_.states, [&](const auto& pair) { return !altered_.contains(pair.first); });
  save_sources(connection_, locked_.states);
  noise_.save();
  if (!dropped_.empty()) {
    connection_.query(R"(
      DELETE FROM baselines WHERE (source_id, target_id) IN (SELECT * FROM unnest($1::bigint[], $2::bigint[])))",
                      {Param::array(dropped_, &Baseline::source), Param::array(dropped_, &Baseline::target)});
  }
  if (!kept_.empty()) {
    connection_.query(R"(
      INSERT INTO baselines AS b (source_id, target_id, rule_hash, version, noticed)
      SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::int[], $5::int[])
      ON CONFLICT (source_id, target_id) DO UPDATE
      SET rule_hash = excluded.rule_hash, version = excluded.version, noticed = excluded.noticed
      WHERE (b.rule_hash, b.version, b.noticed) <> (excluded.rule_hash, excluded.version, excluded.noticed))",
                      {Param::array(kept_, &Baseline::source), Param::array(kept_, &Baseline::target),
                       Param::array(kept_, &Baseline::rule_hash), Param::array(kept_, &Baseline::version),
                       Param::array(kept_, &Baseline::noticed)});
  }
  std::vector<SourceId> spreading;
  for (const auto& [id, source] : locked_.states) {
    if (source.spread) spreading.push_back(id);
  }
  return spreading;
}

}  // namespace prerenderd::storage
