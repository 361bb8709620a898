#include "scheduler/render/readiness.h"

#include <algorithm>
#include <utility>

namespace prerenderd {
namespace {

// Sizes of text: a site's name and slogan, a sentence, and a cookie notice with some boilerplate.
constexpr std::size_t kTitle = 40;
constexpr std::size_t kSentence = 100;
constexpr std::size_t kBoilerplate = 500;

constexpr Duration kLookEvery = 100ms;
// Once a page says that it is ready, its requests get as long as Prerender gives them, and its clock only
// as long as a library takes to bring the head up to date.
constexpr Duration kAfterReady = 1s;
constexpr Duration kAheadAfterReady = 100ms;
// Long enough for a worker to start and answer, or for the message that follows an acknowledgement.
constexpr Duration kChannelMoment = 300ms;
// Lazy content animates too. Scrolling back only has to outlast a throttled listener.
constexpr Duration kAheadAfterReveal = 2500ms;
constexpr Duration kAheadAfterReturn = 500ms;
// A document that blocks its own rendering asks for frames that it never takes.
constexpr int kMaxFrames = 500;

Step wait(std::string reason, Instant until) {
  return {.kind = Step::Kind::wait, .reason = std::move(reason), .until = until};
}

bool within(std::optional<Duration> age, Duration limit) {
  return age && *age < limit;
}

bool holds_back(const Traffic::Request& request, Substance substance, bool restless, Instant now) {
  using enum Traffic::Kind;
  const bool young = now - request.began < kPatience;
  if (substance == Substance::shell) return young || request.kind == data || request.kind == script;
  if (request.repeated || (restless && request.familiar)) return false;
  if (request.kind == framed) return young && substance == Substance::partial;
  // A script is never a long poll, and a placeholder says that the page is waiting too.
  const bool expected = request.kind == script || (request.kind == data && substance == Substance::partial);
  return young || (request.own && expected);
}

}  // namespace

Substance substance_of(const PageState& page) {
  if (page.found || page.declares_status) return Substance::content;
  if (page.placeholder) {
    return page.scripted_text < kTitle && page.text < kBoilerplate ? Substance::shell : Substance::partial;
  }
  return page.scripted_text == 0 && page.text < kSentence ? Substance::shell : Substance::content;
}

Step Readiness::next(const PageState& page, const Traffic& traffic, Instant now) {
  if (page.left) return {};
  if (!page.parsed) return wait("the document did not finish loading", now + kLookEvery);
  if (page.size > largest_) {
    largest_ = page.size;
    grew_at_ = now;
  }

  const auto unmet = unmet_condition(page);
  const bool says_ready = !unmet && page.ready_flag == true;
  if (!says_ready && std::exchange(said_ready_at_, std::nullopt)) horizon_ = std::max(horizon_, kHorizon);
  if (says_ready && !said_ready_at_) {
    said_ready_at_ = now;
    horizon_ = page.ahead + kAheadAfterReady;
  }
  // A page that is not ready by its own word is waited for as one that shows nothing is.
  const Substance substance = unmet ? Substance::shell : says_ready ? Substance::content : substance_of(page);
  if (substance != Substance::shell && overdue(now) && !says_ready) return {};
  if (says_ready && now - *said_ready_at_ >= kAfterReady) return {};
  if (page.wants_frame && ++frames_ <= kMaxFrames)
    return {.kind = Step::Kind::frame, .reason = "the page keeps changing"};

  const bool pin = substance != Substance::shell;
  if (auto step = wait_for_real(page, traffic, substance, now)) {
    // A long poll must not keep a shell from the lazy content that is all it has.
    if (page.lazy && !pin && restless(now)) return {.kind = Step::Kind::reveal, .reason = step->reason};
    if (unmet) step->reason = *unmet;
    return *step;
  }
  if (auto step = drive(page, pin)) {
    step->reason = unmet.value_or("the page keeps changing");
    return *step;
  }
  if (says_ready) return {};

  // A page that lacks the data which the render withheld may never say that it is ready.
  if (unmet && traffic.withheld_any() && now - traffic.last_news() >= kPatience) return {};
  if (unmet) return wait(*unmet, now + kLookEvery / 4);
  if (auto step = substance == Substance::shell ? wait_for_shell(page, traffic, now) : std::nullopt)
    return *step;
  const Instant still_at = std::max(traffic.last_activity(), now - page.since_change) + terms_.quiet;
  if (now < still_at && !restless(now) && !overdue(now)) return wait("the page keeps changing", still_at);
  return {};
}

std::optional<std::string> Readiness::unmet_condition(const PageState& page) const {
  if (page.declares_status) return std::nullopt;
  if (page.ready_flag == false) return "window.prerenderReady stayed false";
  if (!terms_.wait_for.empty() && !page.found) return "nothing matches wait_for (" + terms_.wait_for + ")";
  return std::nullopt;
}

std::optional<Step> Readiness::wait_for_real(const PageState& page, const Traffic& traffic,
                                             Substance substance, Instant now) const {
  // Endless short requests end the wait once they have stopped adding text.
  const bool tired = restless(now);
  for (const auto& [id, request] : traffic.pending()) {
    if (holds_back(request, substance, tired, now))
      return wait(for_reason(request.url) + " did not answer", now + 2 * kLookEvery);
  }
  if (now < (tired && substance != Substance::shell ? traffic.last_news() : traffic.last_activity()))
    return wait("the page keeps making requests", now);
  if (overdue(now)) return std::nullopt;

  // What ends soon is looked for soon.
  const auto wait_by_age = [&](const char* reason, Duration age) {
    return wait(reason, now + std::clamp(age / 2, Duration(2), kLookEvery / 2));
  };
  const bool expects = page.placeholder || (substance == Substance::shell && (page.text == 0 || !tired));
  if (page.work_age && (substance == Substance::shell || (*page.work_age < kPatience && !tired)))
    return wait_by_age("the page is still at work", *page.work_age);
  // Any timer may be the deadline for a channel's answer.
  const bool has_deadline = within(page.next_in, horizon_ - page.ahead);
  if (page.question_age && (expects || *page.question_age < (has_deadline ? kPatience : kChannelMoment)))
    return wait_by_age("a worker or socket did not answer", *page.question_age);
  if (expects && within(page.answer_age, substance == Substance::shell ? kPatience : kChannelMoment))
    return wait_by_age("a worker or socket brought no content", *page.answer_age);
  if (!tired && (page.busy || !page.loaded)) return wait("the page is still at work", now + kLookEvery / 4);
  return std::nullopt;
}

std::optional<Step> Readiness::drive(const PageState& page, bool pin) {
  const Duration left = horizon_ - page.ahead;
  if (within(page.next_in, left)) return Step{.kind = Step::Kind::skip, .most = left};
  if (!page.lazy) return std::nullopt;
  horizon_ = std::max(horizon_, page.ahead + (++reveals_ == 1 ? kAheadAfterReveal : kAheadAfterReturn));
  return Step{.kind = Step::Kind::reveal, .pin = pin && reveals_ == 1};
}

std::optional<Step> Readiness::wait_for_shell(const PageState& page, const Traffic& traffic,
                                              Instant now) const {
  if (traffic.failure() || traffic.withheld_any() || !page.exception.empty()) return std::nullopt;
  if (page.placeholder && page.text == 0)
    return wait("the page shows nothing but a placeholder", now + kLookEvery / 2);
  const bool may_wake = page.has_timers || page.answer_age || !page.loaded;
  const bool recent = now - std::max(traffic.last_activity(), now - page.since_change) < kPatience;
  const bool waits = page.placeholder ? may_wake || recent : page.text == 0 && recent;
  if (!waits || overdue(now)) return std::nullopt;
  return wait("the page shows only its shell", now + kLookEvery / 2);
}

std::optional<std::string> reason_to_reject(const PageState& page, const Traffic& traffic) {
  if (page.found || page.declares_status) return std::nullopt;
  const auto& failure = traffic.failure();
  const bool shell = substance_of(page) == Substance::shell;
  const bool empty = shell && (page.placeholder || page.text == 0);
  const bool error_message = (page.text < 2 * kSentence && page.apologises) ||
                             (page.text < kSentence && page.reacted && !traffic.got_data());

  // Another site's failure counts only against a page that plainly did not come up.
  if (failure && (failure->own ? shell || error_message : empty || (error_message && page.apologises))) {
    return "next to no content after " + failure->what;
  }
  if (!traffic.gone().empty() && !traffic.outage().empty() && page.text < kSentence)
    return "next to no content after " + traffic.outage();
  if (!page.exception.empty() && empty && !traffic.withheld_any())
    return "next to no content after a script failed: " + page.exception;
  return std::nullopt;
}

std::optional<std::string> reason_to_think_gone(const PageState& page, const Traffic& traffic) {
  if (page.found || page.declares_status || traffic.gone().empty() || !traffic.outage().empty())
    return std::nullopt;
  if (page.text >= kSentence && substance_of(page) != Substance::shell) return std::nullopt;
  return "next to no content after " + traffic.gone();
}

std::optional<std::string> reason_to_doubt_redirect(const Traffic& traffic) {
  const auto& failure = traffic.failure();
  if (!failure || !failure->own || !failure->passing) return std::nullopt;
  return "a script left the page after " + failure->what;
}

}  // namespace prerenderd
