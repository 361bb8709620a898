#pragma once

#include <map>
#include <span>
#include <vector>

#include "storage/noise.h"
#include "storage/results.h"
#include "storage/sources.h"

namespace prerenderd::storage {

// The part of store_results that concerns sources: what renders saw becomes their targets' baselines.
class Sightings {
 public:
  // Creates and locks the results' sources.
  Sightings(Connection& connection, std::span<const Result* const> results, bool dry_run);

  // Once the targets are locked.
  void load_baselines(std::span<const TargetId> targets);

  struct Applied {
    bool behind = false;
    bool withholds = false;
    bool explained = false;  // the sources account for a change of the snapshot
  };
  // `snapshot_changed` is nothing for a first render.
  Applied apply(const Result& result, WallTime leased_at, std::optional<bool> snapshot_changed);

  // Gives the sources whose other targets must be told.
  std::vector<SourceId> save();

 private:
  struct Baseline {
    SourceId source{};
    TargetId target{};
    std::int64_t rule_hash = 0;
    int version = 0;
    int noticed = 0;
  };
  struct Earlier {
    std::optional<NoiseBook::ShapeId> shape;
    FieldNames moved;  // in its last change, if that came after the stored render
  };

  Connection& connection_;
  bool dry_run_;
  NoiseBook noise_;
  std::map<const Sighting*, SourceId> ids_;
  LockedSources locked_;
  std::set<SourceId> altered_;
  std::map<TargetId, std::map<SourceId, Earlier>> earlier_;
  std::vector<Baseline> kept_;
  std::vector<Baseline> dropped_;
};

}  // namespace prerenderd::storage
