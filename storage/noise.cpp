#include "storage/noise.h"

namespace prerenderd::storage {

void NoiseBook::load(const std::set<ShapeId>& shapes) {
  std::vector<ShapeId> missing;
  for (const ShapeId shape : shapes) {
    if (shapes_.try_emplace(shape).second) missing.push_back(shape);
  }
  if (missing.empty()) return;
  for (const Row& row : connection_.query("SELECT shape_id, field, probes, differed, differs_on_repeat, "
                                          "masked FROM noise WHERE shape_id = ANY($1::bigint[])",
                                          {Param::array(missing)})) {
    shapes_[row.integer(0)][row.text(1)] = {{row.real(2), row.real(3), row.boolean(4)}, row.boolean(5)};
  }
}

FieldNames NoiseBook::masked(const SourceState& source) const {
  FieldNames names;
  if (!source.shape_id) return names;
  for (const auto& [field, entry] : shapes_.at(*source.shape_id)) {
    if (entry.masked && !source.shown.contains(field)) names.insert(field);
  }
  return names;
}

FieldNames NoiseBook::suspects(ShapeId shape) const {
  FieldNames names;
  for (const auto& [field, entry] : shapes_.at(shape)) {
    if (entry.masked || suspect(entry.evidence)) names.insert(field);
  }
  return names;
}

void NoiseBook::add_fields(Shape& shape, const FieldNames& fields) {
  for (const auto& field : fields) {
    if (shape.size() < 2 * kMaxFields) shape.try_emplace(field);
  }
}

void NoiseBook::note_probe(ShapeId shape, const FieldNames& restless) {
  add_fields(shapes_.at(shape), restless);
  for (auto& [field, entry] : shapes_.at(shape)) {
    if (entry.masked) continue;
    entry.evidence = observed(entry.evidence, 1, restless.contains(field) ? 1 : 0);
    entry.dirty = true;
  }
}

void NoiseBook::note_unstable(ShapeId shape, const FieldNames& fields) {
  add_fields(shapes_.at(shape), fields);
  for (auto& [field, entry] : shapes_.at(shape)) {
    if (fields.contains(field) && !std::exchange(entry.evidence.differs_on_repeat, true)) entry.dirty = true;
  }
}

void NoiseBook::mask(ShapeId shape, const FieldNames& fields) {
  for (auto& [field, entry] : shapes_.at(shape)) {
    if (fields.contains(field) && !std::exchange(entry.masked, true)) entry.dirty = true;
  }
}

void NoiseBook::save() {
  struct Line {
    ShapeId shape;
    std::string field;
    NoiseEvidence evidence;
    bool masked;
  };
  std::vector<Line> lines;
  for (const auto& [shape, fields] : shapes_) {
    for (const auto& [field, entry] : fields) {
      if (entry.dirty) lines.push_back({shape, field, entry.evidence, entry.masked});
    }
  }
  if (lines.empty()) return;
  connection_.query(R"(
    INSERT INTO noise AS n (shape_id, field, probes, differed, differs_on_repeat, masked)
    SELECT * FROM unnest($1::bigint[], $2::text[], $3::real[], $4::real[], $5::boolean[], $6::boolean[])
    ON CONFLICT (shape_id, field) DO UPDATE
    SET probes = excluded.probes, differed = excluded.differed, masked = n.masked OR excluded.masked,
        differs_on_repeat = n.differs_on_repeat OR excluded.differs_on_repeat)",
                    {Param::array(lines, &Line::shape), Param::array(lines, &Line::field),
                     Param::array(lines, [](const Line& line) { return line.evidence.probes; }),
                     Param::array(lines, [](const Line& line) { return line.evidence.differed; }),
                     Param::array(lines, [](const Line& line) { return line.evidence.differs_on_repeat; }),
                     Param::array(lines, &Line::masked)});
}

void note_unstable_fields(Connection& connection, const std::string& shape, const FieldNames& fields) {
  NoiseBook book(connection);
  book.load({stable_hash(shape)});
  book.note_unstable(stable_hash(shape), fields);
  book.save();
}

}  // namespace prerenderd::storage
