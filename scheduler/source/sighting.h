#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scheduler/source/learned_source.h"
#include "scheduler/source/rule.h"
#include "scheduler/source/source_state.h"
#include "scheduler/url/site.h"

// Which sources a rendered page depends on.
namespace prerenderd {

struct Sighting {
  SourceIdentity source;
  std::optional<Reading> seen;         // the answer that the render saw, if that is known
  std::optional<LearnedSource> shell;  // if set, the id follows from it and the masks
  bool credentialed = false;           // sent with credentials, and no replay has confirmed this answer
  bool script = false;
  FieldNames unstable;  // differed on an immediate repeat
};

// A request that would have been a source, had it worked.
struct FailedSource {
  SourceId id{};
  std::string what;
};

struct PageSources {
  std::vector<Sighting> sightings;
  bool tied = false;  // they are all that the page read, and each was seen
  std::vector<FailedSource> failed;
};

// The source that a rule gives the page at `url`, if one matches.
std::optional<SourceIdentity> rule_source(const std::vector<Rule>& rules, std::string_view url);
Reading with_validators(Reading reading, const Headers& response_headers);
std::optional<Reading> read_by_rule(const Rule& rule, const Answer& answer, const Headers& response_headers);

PageSources sources_by_rule(const Rule& rule, SourceIdentity source, const Render& render);
PageSources learned_sources(const Render& render, std::span<const std::string> probed_origins, WallTime now);

// What a missed change discredits: the page's configured route, or else its first folder.
std::string route_name(const Site& site, std::string_view url);

}  // namespace prerenderd
