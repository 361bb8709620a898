#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "scheduler/base/ids.h"

namespace prerenderd {

// A stored fact that others follow. It is written in the transaction that makes it true.
struct Event {
  enum class Type {
    page_touched,  // a request may get another answer, such as `stale`, although no content changed
    page_added,
    page_back,  // after it was gone; others know it as added
    page_changed,
    page_gone,
    any_page_touched,
    incident_began,
    incident_ended,
  };

  Type type = Type::page_touched;
  SiteId site{};
  std::vector<TargetId> targets;
  std::optional<IncidentId> incident;
};

constexpr std::string_view name_of(Event::Type type) {
  constexpr std::array<std::string_view, 8> kNames{"page.touched",   "page.added",    "page.added",
                                                   "page.changed",   "page.gone",     "any.touched",
                                                   "incident.began", "incident.ended"};
  return kNames.at(static_cast<std::size_t>(type));
}

}  // namespace prerenderd
