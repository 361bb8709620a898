#include "scheduler/target/belief.h"

#include <fmt/format.h>

#include <algorithm>

#include "scheduler/render/status.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

using Kind = Worsening::Kind;

// Below these a page has too little text for a ratio to mean anything.
constexpr int kTextWorthGuarding = 200;
constexpr std::size_t kWordsWorthGuarding = 5;
constexpr double kNearlySame = 0.7;
constexpr double kNothingAlike = 0.3;

constexpr Duration kHoldWithNoWitness = 5min;
// Longer than any gap between two looks, so that what one look asks for still counts at the next.
constexpr Duration kTestimonyLasts = 10min;
constexpr Duration kShortestGap = 1s;
constexpr Duration kLongestGap = 5min;
// With the time of a render, an incident ends within a minute of the mend.
constexpr Duration kLongestSentinelGap = 30s;

bool is_lasting_redirect(int status) {
  return status == 301 || status == 308;
}

// Lasting redirects are alike only if they lead to one place.
Worsening left_200(int status, std::string_view location) {
  const std::string_view place = location.substr(0, location.find('?'));
  return {.kind = is_lasting_redirect(status) ? Kind::moved : Kind::status,
          .detail = is_lasting_redirect(status) ? stable_hash(place) : status,
          .reason = is_redirect(status) ? fmt::format("it redirects with {} to {:.200}", status, place)
                                        : fmt::format("it answers {}", status)};
}

bool is_replaced(const Look& before, const Look& after) {
  // A page's frame can outweigh its content, so the headlines count by themselves.
  const bool retitled = before.title != after.title;
  if (retitled && before.heading != 0 && before.heading != after.heading) return true;
  return (retitled || before.words.size() >= kWordsWorthGuarding) &&
         resemblance(before, after) < kNothingAlike;
}

// How the witnesses have fared since they were asked.
struct Testimony {
  std::size_t asked = 0;
  std::size_t well = 0;
  std::size_t troubled = 0;
  std::vector<TargetId> alike;
  std::vector<TargetId> unheard;
  WallTime latest{};  // the last lease among those that are well

  std::size_t quorum() const { return std::clamp<std::size_t>(asked, 1, 2); }
};

Testimony hear(const Suspicion& suspicion, const Evidence& evidence, WallTime now) {
  const WallTime from = std::max(suspicion.asked_at, now - kTestimonyLasts);
  const Worsening& own = suspicion.worsening;
  Testimony testimony;
  for (const Witness& witness : evidence.witnesses()) {
    ++testimony.asked;
    const auto& theirs = witness.suspicion;
    // What an incident that has ended left behind says nothing about now.
    const bool held =
        theirs && (!theirs->incident || std::ranges::find(evidence.incidents, *theirs->incident,
                                                          &Incident::id) != evidence.incidents.end());
    if (held && alike(own, theirs->worsening)) {
      testimony.alike.push_back(witness.id);
    } else if (held) {
      // Pages that move to their own new addresses, or get their own new text, bear each other out.
      const bool distinct = own.kind >= Kind::replaced && theirs->worsening.kind >= Kind::replaced;
      ++(distinct ? testimony.well : testimony.troubled);
    } else if (witness.failed_at >= from) {
      ++testimony.troubled;
    } else if (witness.rendered_from >= from) {
      ++testimony.well;
      testimony.latest = std::max(testimony.latest, witness.rendered_from);
    } else {
      testimony.unheard.push_back(witness.id);
    }
  }
  return testimony;
}

bool is_accepted(const Suspect& suspect, const Evidence& evidence) {
  return std::ranges::any_of(evidence.acceptances, [&](const Acceptance& one) {
    return one.site == suspect.site && suspect.rendered_from < one.at &&
           suspect.url.starts_with(one.prefix) && one.route.value_or(suspect.route) == suspect.route &&
           alike(one.worsening, suspect.worsening);
  });
}

// Whether a result is one more of those that the page is held for. A new trouble puts the question anew, but
// a page with new text each time, or whose requests fail in turn, would never hear the answer. Its clock runs
// on, and from its third result the witnesses count.
Suspicion continued(const Suspect& suspect, Duration hold, WallTime now) {
  Suspicion fresh{.since = now, .until = now + hold, .asked_at = now};
  if (!suspect.before) return fresh;
  Suspicion before = *suspect.before;
  if (alike(before.worsening, suspect.worsening)) return before;
  const Kind kind = suspect.worsening.kind;
  if (before.worsening.kind != kind || (kind < Kind::replaced && kind != Kind::failed_request)) return fresh;
  if (before.asked_at == before.since) before.asked_at = now, before.cleared = false;
  return before;
}

Ruling join(Suspicion suspicion, const Suspect& suspect, const Incident& incident, Duration hold,
            WallTime now) {
  suspicion.incident = incident.id;
  suspicion.until = std::min(suspicion.until, incident.since + hold);
  const bool sentinel = std::ranges::find(incident.sentinels, suspect.id) != incident.sentinels.end();
  return {
      .held = suspicion,
      .look_again = sentinel ? std::min(suspicion.until, now + sentinel_gap(incident, now)) : suspicion.until,
      .parked = !sentinel};
}

Ruling ask_witnesses(Suspicion suspicion, const Suspect& suspect, const Evidence& evidence, Duration hold,
                     WallTime now) {
  Testimony testimony = hear(suspicion, evidence, now);
  if (testimony.alike.size() >= testimony.quorum()) {
    testimony.alike.push_back(suspect.id);
    const IncidentId id{stable_hash(fmt::format("{} {}", suspect.url, now.time_since_epoch().count()))};
    const Incident incident{id, suspect.site, suspicion.worsening, suspicion.since,
                            std::move(testimony.alike)};
    Ruling ruling = join(std::move(suspicion), suspect, incident, hold, now);
    ruling.began = incident;
    return ruling;
  }
  WallTime look_again = now + std::clamp((now - suspicion.asked_at) / 2, kShortestGap, kLongestGap);
  if (suspicion.worsening.kind == Kind::failed_request) {
    // Witnesses can only show that other pages have the same trouble, and once is enough for that.
    if (suspicion.asked_at != now) testimony.unheard.clear();
  } else if (testimony.asked == 0 && suspicion.worsening.kind == Kind::replaced) {
    return {};
  } else if (testimony.well >= testimony.quorum()) {
    if (suspicion.cleared || (suspicion.asked_at != now && testimony.latest <= suspect.leased_at)) return {};
    suspicion.cleared = true;
    look_again = now;
  } else if (testimony.unheard.empty() && testimony.alike.size() + testimony.troubled <= testimony.well) {
    if (now >= suspicion.asked_at + kHoldWithNoWitness) return {};
    look_again = std::min(look_again, suspicion.asked_at + kHoldWithNoWitness);
  }
  return {.held = suspicion,
          .look_again = std::min(look_again, suspicion.until),
          .summoned = std::move(testimony.unheard)};
}

}  // namespace

bool alike(const Worsening& one, const Worsening& other) {
  if (one.kind == other.kind && one.kind != Kind::replaced && one.detail == other.detail) return true;
  // The same new page is thin beside one old page, and just different beside another.
  return !one.look.words.empty() && one.look.title == other.look.title &&
         one.look.heading == other.look.heading && resemblance(one.look, other.look) >= kNearlySame;
}

std::optional<Worsening> worsening(std::string_view url, const SnapshotFacts& before,
                                   const SnapshotFacts& after, std::string_view location) {
  if (before.status >= 300) return std::nullopt;
  if (after.status >= 300) {
    // A lasting redirect that keeps the page's own name leads to an address of its own.
    const std::string_view name = last_segment_of(url);
    const std::string_view place = location.substr(0, location.find_first_of("?#"));
    if (is_lasting_redirect(after.status) && !name.empty() &&
        place.substr(0, place.find_last_not_of('/') + 1).ends_with(fmt::format("/{}", name))) {
      return std::nullopt;
    }
    return left_200(after.status, location);
  }
  const auto as = [&](Kind kind, std::string reason) {
    return Worsening{kind, 0, after.look, std::move(reason)};
  };
  if ((after.marks & ~before.marks & mark::kNoindex) != 0) return as(Kind::noindex, "it gained noindex");
  if (before.text_bytes >= kTextWorthGuarding && after.text_bytes * 3 < before.text_bytes) {
    return as(Kind::thin,
              fmt::format("its text shrank from {} to {} bytes", before.text_bytes, after.text_bytes));
  }
  for (const auto& [bit, name] :
       {std::pair(mark::kTitle, "title"), {mark::kCanonical, "canonical link"}, {mark::kJsonLd, "JSON-LD"}}) {
    if ((before.marks & ~after.marks & bit) != 0)
      return as(Kind::stripped, fmt::format("it lost its {}", name));
  }
  if (is_replaced(before.look, after.look)) return as(Kind::replaced, "its text was replaced");
  return std::nullopt;
}

Worsening as_first(const SnapshotFacts& after, std::string_view location) {
  if (after.status >= 300) return left_200(after.status, location);
  return {.kind = Kind::replaced, .look = after.look, .reason = "it is nearly the same as other pages"};
}

const Incident* incident_for(SiteId site, const Worsening& worsening, const Evidence& evidence) {
  const auto found = std::ranges::find_if(evidence.incidents, [&](const Incident& incident) {
    return incident.site == site && alike(incident.worsening, worsening);
  });
  return found == evidence.incidents.end() ? nullptr : &*found;
}

Duration sentinel_gap(const Incident& incident, WallTime now) {
  return std::clamp((now - incident.since) / 2, kShortestGap, kLongestSentinelGap);
}

Ruling rule_on(const Suspect& suspect, const Evidence& evidence, Duration hold, WallTime now) {
  if (is_accepted(suspect, evidence)) return {};
  Suspicion suspicion = continued(suspect, hold, now);
  suspicion.worsening = suspect.worsening;
  const Incident* incident = incident_for(suspect.site, suspect.worsening, evidence);
  suspicion.until =
      std::min(suspicion.until, (incident != nullptr ? incident->since : suspicion.since) + hold);
  if (now >= suspicion.until) {
    if (incident == nullptr && !suspicion.incident) return {};
    return {.accepted = Acceptance{suspect.site, suspect.worsening, "", suspect.route, now}};
  }
  if (incident != nullptr) return join(std::move(suspicion), suspect, *incident, hold, now);
  // Its incident has ended and it is still worse, so the question is put anew. The clock runs on.
  if (std::exchange(suspicion.incident, std::nullopt)) suspicion.asked_at = now, suspicion.cleared = false;
  return ask_witnesses(std::move(suspicion), suspect, evidence, hold, now);
}

}  // namespace prerenderd
