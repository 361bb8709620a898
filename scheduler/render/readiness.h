#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "scheduler/base/time.h"
#include "scheduler/render/traffic.h"

namespace prerenderd {

// What a page looks like from inside. Text is counted in visible characters, without navigation,
// header, footer and loading messages.
struct PageState {
  bool parsed = false;
  bool loaded = false;
  std::optional<bool> ready_flag;  // window.prerenderReady
  bool found = false;              // the route's wait_for matches
  bool declares_status = false;    // it says that it is a redirect or an error
  bool left = false;               // a timer left it after it had shown content, and this is how it was

  std::size_t text = 0;
  std::size_t scripted_text = 0;  // the part that was not in the document as served
  std::size_t size = 0;           // grows with any text, shown or not
  bool placeholder = false;       // a loading message, a spinner or an empty mount point
  bool apologises = false;        // the text reads like an error message
  bool reacted = false;           // the text changed after a data request failed
  std::string exception;          // the first uncaught one

  // In real time. A channel is a worker, a socket or an event stream.
  Duration since_change{};
  std::optional<Duration> work_age;      // of the latest storage call or the like that has not ended
  std::optional<Duration> question_age;  // of the latest message or opening that a channel has not answered
  std::optional<Duration> answer_age;    // of the latest among a channel's first few messages
  bool busy = false;                     // it has tasks to run without a pause

  // In page time.
  std::optional<Duration> next_in;  // until the next timer or animation that is not a poll
  Duration ahead{};                 // how long its clock has been driven
  bool has_timers = false;          // polls too

  bool wants_frame = false;  // an observer or an animation has something to report
  bool lazy = false;         // it may have more to show further down
};

enum class Substance {
  shell,
  partial,  // content, with a placeholder beside it
  content,
};
Substance substance_of(const PageState& page);

// How long a page with content waits for a request. It is above nearly every API's answer time, and well
// below a long poll's.
inline constexpr Duration kPatience = 3s;
// How far a page's clock is driven. Splash screens, retries and counters are over by then.
inline constexpr Duration kHorizon = 5s;

// What to do with a page before looking at it again.
struct Step {
  enum class Kind { wait, frame, skip, reveal, capture };
  Kind kind = Kind::capture;
  std::string reason;  // completes "never became ready: "
  Instant until;       // of a wait, unless the page stirs before
  Duration most{};     // of page time that a skip may take
  bool pin = false;    // before a reveal, the page's address, title and the like are noted, and stay
};

// Takes one load of a page to its finished state. After each look, the first of these that applies is next:
//
//   frame    An observer or an animation waits for layout.
//   wait     Something real is awaited: a request, storage, a worker or a socket. Time passes as it does for
//            a visitor, so no deadline fires early. How long it may hold depends on what the page shows.
//   skip     A timer is due within the horizon. The page's clock goes there.
//   reveal   Lazy content is let in, and the clock gets a little further to go.
//   wait     The page says that it is not ready, or shows only its shell.
//   capture
class Readiness {
 public:
  struct Terms {
    Instant began;
    Duration timeout{};
    Duration quiet{};
    std::string wait_for;
  };
  explicit Readiness(Terms terms) : terms_(std::move(terms)), grew_at_(terms_.began) {}

  // `now` is when the look began, since what the network did after that may not show in `page`.
  Step next(const PageState& page, const Traffic& traffic, Instant now);

 private:
  std::optional<std::string> unmet_condition(const PageState& page) const;
  std::optional<Step> wait_for_real(const PageState& page, const Traffic& traffic, Substance substance,
                                    Instant now) const;
  std::optional<Step> drive(const PageState& page, bool pin);
  std::optional<Step> wait_for_shell(const PageState& page, const Traffic& traffic, Instant now) const;
  bool restless(Instant now) const { return now - grew_at_ >= kPatience + terms_.quiet; }
  bool overdue(Instant now) const { return now - terms_.began >= terms_.timeout / 2; }

  Terms terms_;
  std::size_t largest_ = 0;
  Instant grew_at_;
  std::optional<Instant> said_ready_at_;
  Duration horizon_ = kHorizon;
  int frames_ = 0;
  int reveals_ = 0;
};

// Why a ready page is not fit to store, if so.
std::optional<std::string> reason_to_reject(const PageState& page, const Traffic& traffic);

// Why a ready page may be the site's way to say "not found", if so. This comes before a reason to reject.
std::optional<std::string> reason_to_think_gone(const PageState& page, const Traffic& traffic);

// Why a script's redirect is not believed, if so: many sites leave for an error page when their API is down.
std::optional<std::string> reason_to_doubt_redirect(const Traffic& traffic);

}  // namespace prerenderd
