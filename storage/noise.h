#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "scheduler/source/noise.h"
#include "scheduler/source/source_state.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// What is known of the noise in some URL shapes, read and written within one transaction.
class NoiseBook {
 public:
  using ShapeId = std::int64_t;

  explicit NoiseBook(Connection& connection) : connection_(connection) {}

  void load(const std::set<ShapeId>& shapes);
  // Empty for a rule's source, which has no shape.
  FieldNames masked(const SourceState& source) const;
  FieldNames suspects(ShapeId shape) const;

  void note_probe(ShapeId shape, const FieldNames& restless);
  void note_unstable(ShapeId shape, const FieldNames& fields);
  void mask(ShapeId shape, const FieldNames& fields);
  void save();

 private:
  struct Entry {
    NoiseEvidence evidence;
    bool masked = false;
    bool dirty = false;
  };
  using Shape = std::map<std::string, Entry>;
  void add_fields(Shape& shape, const FieldNames& fields);

  Connection& connection_;
  std::map<ShapeId, Shape> shapes_;
};

// Stores that these fields of a shape differed on an immediate repeat.
void note_unstable_fields(Connection& connection, const std::string& shape, const FieldNames& fields);

}  // namespace prerenderd::storage
