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

  struct Blame {
    std::string what;
    OtherCause other_cause{};
  };
  // A source of the stored snapshot that failed in this render.
  std::optional<Blame> blame(const Result& result, WallTime leased_at, bool was_tied);

  struct Applied {
    bool behind = false;
    bool withholds = false;
    bool untied = false;     // the page got another answer than a probe does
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

  struct Link {
    SourceState* source = nullptr;
    Sighted sighted;
    FieldNames moved;
    FieldNames unconfirmed;  // in which an answer to a request with credentials differs
    bool news = false;       // it is new to the page, or more than its noise has moved
  };

  Link link(const Sighting& sighting, SourceState& source, const Earlier* earlier, WallTime leased_at);
  void await_recovery(SourceState& source, TargetId target);
  void judge(SourceState& source, const Rendered& rendered);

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
