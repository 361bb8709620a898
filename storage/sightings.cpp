#include "storage/sightings.h"

#include <algorithm>
#include <list>
#include <tuple>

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
        shells.back().id = shell_id(*sighting.shell, noise_.suspects(stable_hash(sighting.shell->shape)),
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
  for (const Result* result : results) {
    for (const FailedSource& failed : result->failed_sources) expected.try_emplace(failed.id);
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

std::optional<Sightings::Blame> Sightings::blame(const Result& result, WallTime leased_at, bool was_tied) {
  if (result.failed_sources.empty()) return std::nullopt;
  const auto& earlier = earlier_[result.lease.target];
  OtherCause cause = was_tied ? OtherCause::none : OtherCause::possible;
  for (const Sighting& sighting : result.sources) {
    const auto found = locked_.states.find(ids_.at(&sighting));
    if (!sighting.seen || found == locked_.states.end()) continue;
    const auto before = earlier.find(found->first);
    SourceState trial = found->second;
    const bool moved = before == earlier.end() || !before->second.moved.empty() ||
                       !apply_sighting(trial, &*sighting.seen, noise_.masked(trial), leased_at, locked_.now)
                            .differed.empty();
    // A deploy, which changes shell and scripts, is just when an API is likely to be down.
    const bool data = before != earlier.end() && !sighting.shell && !sighting.script;
    if (moved) cause = std::max(cause, data ? OtherCause::likely : OtherCause::possible);
  }
  for (const FailedSource& failed : result.failed_sources) {
    const auto before = earlier.find(failed.id);
    if (before != earlier.end())
      return Blame{failed.what, before->second.moved.empty() ? cause : OtherCause::none};
  }
  return std::nullopt;
}

// The page stays a version behind, which it hears of once a probe finds the source well again.
void Sightings::await_recovery(SourceState& source, TargetId target) {
  source.failures = std::max(source.failures, kFailuresUntilUnverified);
  altered_.insert(source.id);
  kept_.push_back({source.id, target, source.last.rule_hash, source.version - 1, source.version - 1});
}

Sightings::Link Sightings::link(const Sighting& sighting, SourceState& source, const Earlier* earlier,
                                WallTime leased_at) {
  Link link{.source = &source, .moved = earlier != nullptr ? earlier->moved : FieldNames{}};
  const FieldNames masked = noise_.masked(source);
  const Reading* seen = sighting.seen && !(dry_run_ && source.fingerprint) ? &*sighting.seen : nullptr;
  // With its own cookies or headers a page may get its own answer, which is no change of the source.
  if (seen != nullptr && sighting.credentialed && source.fingerprint &&
      source.fingerprint != fingerprint(seen->fields)) {
    for (FieldChange& one : differences(source.last.fields, seen->fields, masked))
      link.unconfirmed.insert(std::move(one.field));
    seen = nullptr;
  }
  link.sighted = apply_sighting(source, seen, masked, leased_at, locked_.now);
  // A shell's sample has stopped standing for it, or the URL holds a time that matters after all.
  if (source.shape_id && !link.sighted.differed.empty()) source.url = sighting.source.request.url;
  if (source.rewritten) altered_.insert(source.id);

  link.moved.insert(link.sighted.differed.begin(), link.sighted.differed.end());
  link.moved.insert(link.unconfirmed.begin(), link.unconfirmed.end());
  if (source.shape_id) noise_.note_unstable(*source.shape_id, sighting.unstable);
  link.news = earlier == nullptr ||
              (source.shape_id && !std::ranges::includes(noise_.suspects(*source.shape_id), link.moved));
  return link;
}

void Sightings::judge(SourceState& source, const Rendered& rendered) {
  const auto before = std::tuple(source.noisy_renders, source.noisy_until, source.shown);
  noise_.mask(*source.shape_id,
              judge_noise(source, rendered, noise_.suspects(*source.shape_id), locked_.now));
  if (before != std::tie(source.noisy_renders, source.noisy_until, source.shown)) altered_.insert(source.id);
}

Sightings::Applied Sightings::apply(const Result& result, WallTime leased_at,
                                    std::optional<bool> snapshot_changed) {
  const TargetId target = result.lease.target;
  std::map<SourceId, Earlier> earlier = std::move(earlier_[target]);
  std::set<SourceId> awaited;
  for (const FailedSource& failed : result.failed_sources) {
    if (snapshot_changed != true || !locked_.states.contains(failed.id) || earlier.erase(failed.id) == 0)
      continue;
    await_recovery(locked_.states.at(failed.id), target);
    awaited.insert(failed.id);
  }
  std::map<SourceId, Link> links;
  Applied applied{.explained = !awaited.empty()};
  for (const Sighting& sighting : result.sources) {
    const auto found = locked_.states.find(ids_.at(&sighting));
    // It was removed as unused between its creation and the lock. A second render links it.
    applied.behind = applied.behind || found == locked_.states.end();
    if (found == locked_.states.end() || links.contains(found->first) || awaited.contains(found->first))
      continue;
    const auto was = earlier.extract(found->first);
    links[found->first] = link(sighting, found->second, was ? &was.mapped() : nullptr, leased_at);
    applied.explained = applied.explained || !was;
  }

  const auto news = std::ranges::count_if(links, [](const auto& pair) { return pair.second.news; });
  for (auto& [id, link] : links) {
    SourceState& source = *link.source;
    if (source.shape_id && snapshot_changed)
      judge(source, {target, link.moved, *snapshot_changed, news > (link.news ? 1 : 0)});
    const FieldNames masked = noise_.masked(source);
    const FieldNames& differed = link.sighted.differed;
    const bool behind = link.sighted.behind && (differed.empty() || !std::ranges::includes(masked, differed));
    applied.behind = applied.behind || behind;
    applied.withholds = applied.withholds || (behind && source.last.withholds);
    applied.untied = applied.untied || !std::ranges::includes(masked, link.unconfirmed);
    applied.explained = applied.explained || !differed.empty() || !link.unconfirmed.empty();
    kept_.push_back({id, target, source.last.rule_hash, source.version - (behind ? 1 : 0), source.version});
  }

  // Noise in a shell or in a URL gives the source a new id each time, so it shows only in the old one.
  for (const auto& [source, was] : earlier) {
    dropped_.push_back({source, target});
    applied.explained = true;
    if (!was.shape || snapshot_changed != false) continue;
    SourceState gone;
    noise_.mask(*was.shape, judge_noise(gone, {target, was.moved}, noise_.suspects(*was.shape), locked_.now));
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
