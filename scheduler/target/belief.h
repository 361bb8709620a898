#pragma once

#include <functional>

#include "scheduler/target/snapshot.h"

// Whether to believe a result that is worse than the snapshot it would replace.
//
// One page cannot tell its own news from a fault of the site, so the result is held, and witnesses are
// rendered: the good pages with the lowest ids, from its own route first. All held pages of a route therefore
// share them. Nothing of a held result is kept but how it was worse. The page is rendered again, and that
// result is judged by how the witnesses fared in between, so a fault that lasted a moment is never believed.
//
//                     ┌── witnesses are well, or for five minutes there are none ► believed
//   worse ──► held ───┤                                                               ▲
//              │      └── witnesses are worse in the same way ──► incident ───────────┘
//              │                                                     │    render.hold has passed,
//              └────────► a result that is not worse ◄───────────────┘    or the operator accepts
//
// In an incident, only its first few pages, the sentinels, are rendered again and again. When one of them is
// no longer held, the incident ends and the other pages get their turn. A page that changed while one of its
// requests failed goes the same way, except that well witnesses do not clear it.

namespace prerenderd {

struct Worsening {
  // The numbers are stored.
  enum class Kind {
    status = 0,
    not_html = 1,
    failed_request = 2,
    noindex = 3,
    thin = 4,
    stripped = 5,  // of its title, canonical link or JSON-LD
    emptied = 6,   // a source has lost all its fields
    // These two are a fault only if other pages have the same new text or address.
    replaced = 7,
    moved = 8,
  };

  Kind kind = Kind::status;
  std::int64_t detail = 0;  // equal for pages that are worse in the same way
  Look look;                // empty unless the page is still 200
  std::string reason;

  bool operator==(const Worsening&) const = default;
};

bool alike(const Worsening& one, const Worsening& other);

// How `after` is worse than a good snapshot, if it is. `location` is that of a redirect.
std::optional<Worsening> worsening(std::string_view url, const SnapshotFacts& before,
                                   const SnapshotFacts& after, std::string_view location);

// What a page with no snapshot would have to share with an incident to be part of it.
Worsening as_first(const SnapshotFacts& after, std::string_view location);

// Why a page's results are held.
struct Suspicion {
  Worsening worsening;
  WallTime since{};
  WallTime until{};
  WallTime asked_at{};                 // witnesses count from here on
  bool cleared = false;                // they are well, but were rendered after the page
  std::optional<IncidentId> incident;  // which may have ended

  bool operator==(const Suspicion&) const = default;
};

struct Incident {
  IncidentId id{};
  SiteId site{};
  Worsening worsening;
  WallTime since{};
  std::vector<TargetId> sentinels;
};

// What was believed of some pages also holds for those around them that had not been rendered again yet.
struct Acceptance {
  SiteId site{};
  Worsening worsening;
  std::string prefix;
  std::optional<RouteId> route;
  WallTime at{};
};

inline constexpr std::size_t kWitnesses = 3;

struct Witness {
  TargetId id{};
  WallTime rendered_from{};  // of its last result that was believed
  std::optional<WallTime> failed_at;
  std::optional<Suspicion> suspicion;
};

// What is known of the page's site.
struct Evidence {
  std::span<const Incident> incidents;  // those that have not ended
  std::span<const Acceptance> acceptances;
  std::function<std::vector<Witness>()> witnesses;  // called only when they matter
};

struct Suspect {
  TargetId id{};
  SiteId site{};
  RouteId route{};
  std::string_view url;
  Worsening worsening;
  std::optional<Suspicion> before;
  std::optional<WallTime> rendered_from;
  WallTime leased_at{};
};

struct Ruling {
  std::optional<Suspicion> held;  // nothing: it is believed
  WallTime look_again{};
  bool parked = false;             // nothing is to be learned from it before then
  std::vector<TargetId> summoned;  // witnesses to render
  std::optional<Incident> began;
  std::optional<Acceptance> accepted;
};

Ruling rule_on(const Suspect& suspect, const Evidence& evidence, Duration hold, WallTime now);

// The open incident that a result belongs to, or null.
const Incident* incident_for(SiteId site, const Worsening& worsening, const Evidence& evidence);

// How long a sentinel waits for its next render.
Duration sentinel_gap(const Incident& incident, WallTime now);

}  // namespace prerenderd
