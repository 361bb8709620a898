#include "scheduler/render/readiness.h"

#include <algorithm>

namespace prerenderd {
namespace {

// Sizes of text: a site's name and slogan, a sentence, and a cookie notice with some boilerplate.
constexpr std::size_t kTitle = 40;
constexpr std::size_t kSentence = 100;
constexpr std::size_t kBoilerplate = 500;

constexpr Duration kLookEvery = 50ms;

bool is_blank(const PageState& page) {
  return page.text == 0 && page.placeholder;
}

bool holds_back(const Traffic::Request& request, Substance substance, bool restless, Instant now) {
  const bool young = now - request.began < kPatience;
  if (substance == Substance::shell) return young || request.kind != Traffic::Kind::style;
  if (request.repeated || (restless && request.familiar)) return false;
  // A script is never a long poll, and a placeholder says that the page is waiting too.
  const bool expected = request.kind == Traffic::Kind::script || substance == Substance::partial;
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

std::optional<Wait> reason_to_wait(const PageState& page, const Traffic& traffic, const Waiting& waiting,
                                   Instant now) {
  const auto wait = [&](std::string reason) { return Wait{std::move(reason), now + kLookEvery}; };
  if (!page.parsed) return wait("the document did not finish loading");
  // A page that lacks the data which the render withheld may never say that it is ready.
  if (traffic.withheld_any() && traffic.pending().empty() && now - traffic.last_news() >= kPatience)
    return std::nullopt;
  if (page.ready_flag == false) return wait("window.prerenderReady stayed false");
  if (!waiting.wait_for.empty() && !page.found && !page.declares_status) {
    return wait("nothing matches wait_for (" + waiting.wait_for + ")");
  }
  if (page.ready_flag) return std::nullopt;

  const Substance substance = substance_of(page);
  const bool overdue = now - waiting.began >= waiting.timeout / 2;
  if (overdue && substance != Substance::shell) return std::nullopt;

  // Endless short requests and changes end the wait once they have stopped adding text.
  const bool restless = page.since_growth >= kPatience + waiting.quiet;
  for (const auto& [id, request] : traffic.pending()) {
    if (holds_back(request, substance, restless, now))
      return wait(for_reason(request.url) + " did not answer");
  }

  const Instant changed = restless && substance != Substance::shell
                              ? traffic.last_news()
                              : std::max(traffic.last_activity(), now - page.since_change);
  if (substance == Substance::shell) {
    const bool failed = traffic.failure() || traffic.withheld_any() || !page.exception.empty();
    if (is_blank(page) && !failed) return wait("the page shows nothing but a placeholder");
    if (overdue) return std::nullopt;
    const bool may_wake = page.has_timers || traffic.has_channel() || !page.loaded;
    const bool expects = !failed && (page.placeholder || page.text == 0);
    const bool recent = now - changed < kPatience;
    if ((may_wake && expects && page.placeholder) || ((may_wake || expects) && recent)) {
      return wait("the page shows only its shell");
    }
  }

  if (!restless && (page.busy || !page.loaded)) return wait("the page is still at work");
  if (now < changed + waiting.quiet) return Wait{"the page keeps changing", changed + waiting.quiet};
  return std::nullopt;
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
