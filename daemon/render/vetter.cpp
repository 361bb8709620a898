#include "daemon/render/vetter.h"

#include <algorithm>

#include "storage/noise.h"

namespace prerenderd {
namespace {

// Long enough for a timestamp in seconds to move.
constexpr Duration kRepeatGap = 1100ms;
constexpr std::size_t kMaxRemembered = 100'000;
constexpr std::size_t kMaxInBackground = 4;

FieldNames differing(const Fields& before, const Fields& after) {
  FieldNames names;
  for (FieldChange& change : differences(before, after)) names.insert(std::move(change.field));
  return names;
}

std::int64_t fingerprint_without(Fields fields, const FieldNames& unstable) {
  std::erase_if(fields, [&](const auto& field) { return unstable.contains(field.first); });
  return fingerprint(fields);
}

bool was_read(const std::optional<Probe>& probe) {
  return probe && probe->result == Probe::Result::read;
}

}  // namespace

Task<> Vetter::vet(PageSources& sources) {
  if (vetted_.size() + shape_works_.size() + shapes_looked_at_.size() > kMaxRemembered) {
    vetted_.clear();
    shape_works_.clear();
    shapes_looked_at_.clear();
  }
  std::vector<Sighting> kept;
  for (Sighting& sighting : sources.sightings) {
    if (sighting.credentialed && !co_await works_without_credentials(sighting)) {
      sources.tied = false;
      continue;
    }
    if (sighting.source.shape && !node_.loop.stopping() && tasks_.size() < kMaxInBackground &&
        shapes_looked_at_.insert(*sighting.source.shape).second) {
      tasks_.spawn("noise", look_for_noise(sighting));
    }
    kept.push_back(std::move(sighting));
  }
  sources.sightings = std::move(kept);
}

Task<std::optional<Probe>> Vetter::replay(SourceIdentity source, Duration patience) {
  if (!co_await prober_.side_turn(source.request.url, patience)) co_return std::nullopt;
  co_return co_await prober_.ask({std::move(source)}, 3s);
}

Task<bool> Vetter::works_without_credentials(Sighting& sighting) {
  const Fields& fields = sighting.seen->fields;
  if (const auto last = vetted_.find(sighting.source.id);
      last != vetted_.end() &&
      last->second.fingerprint == fingerprint_without(fields, last->second.unstable)) {
    sighting.credentialed = false;
    co_return true;
  }
  const std::string& shape = *sighting.source.shape;
  // The result waits for this. Once a shape has a verdict, a full share is not waited for.
  const bool known = shape_works_.contains(shape);
  const auto first = co_await replay(sighting.source, known ? 100ms : 2s);
  if (!first) co_return known&& shape_works_[shape];

  bool works = was_read(first);
  if (const auto unlike = works ? differing(fields, first->reading.fields) : FieldNames{}; !unlike.empty()) {
    co_await node_.loop.sleep(kRepeatGap);
    const auto second = co_await replay(sighting.source, 2s);
    works = was_read(second) &&
            std::ranges::includes(differing(first->reading.fields, second->reading.fields), unlike);
    if (works) sighting.unstable = unlike;
  }
  shape_works_[shape] = works;
  if (works)
    vetted_[sighting.source.id] = {sighting.unstable, fingerprint_without(fields, sighting.unstable)};
  sighting.credentialed = !works;
  co_return works;
}

// A real change between the render and one repeat is possible. A second straight after it is noise.
Task<> Vetter::look_for_noise(Sighting sighting) {
  Fields last = std::move(sighting.seen->fields);
  FieldNames unstable;
  for (int repeat = 0; repeat < 2; ++repeat) {
    co_await node_.loop.sleep(kRepeatGap);
    auto probe = co_await replay(sighting.source, 10s);
    if (!was_read(probe)) {
      shapes_looked_at_.erase(*sighting.source.shape);
      co_return;
    }
    FieldNames moved = differing(last, probe->reading.fields);
    if (repeat > 0) std::erase_if(moved, [&](const std::string& field) { return !unstable.contains(field); });
    if (moved.empty()) co_return;
    unstable = std::move(moved);
    last = std::move(probe->reading.fields);
  }
  const std::string& shape = *sighting.source.shape;
  try {
    co_await node_.database.run(
        [&](storage::Connection& db) { storage::note_unstable_fields(db, shape, unstable); });
  } catch (const std::runtime_error&) {
    shapes_looked_at_.erase(shape);
  }
}

}  // namespace prerenderd
