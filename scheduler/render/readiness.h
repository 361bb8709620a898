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

  std::size_t text = 0;
  std::size_t scripted_text = 0;  // the part that was not in the document as served
  bool placeholder = false;       // a loading message, a spinner or an empty mount point
  bool apologises = false;        // the text reads like an error message
  bool reacted = false;           // the text changed after a data request failed
  std::string exception;          // the first uncaught one

  Duration since_change{};  // clocks and animations are not changes
  Duration since_growth{};
  bool busy = false;        // a short timer or lazy loading is about to run
  bool has_timers = false;  // of any length
};

enum class Substance {
  shell,
  partial,  // content, with a placeholder beside it
  content,
};
Substance substance_of(const PageState& page);

struct Waiting {
  Instant began;
  Duration timeout{};
  Duration quiet{};
  std::string wait_for;
};

// How long a page with content waits for a request or a restless DOM. It is above nearly every API's
// answer time, and well below a long poll's.
inline constexpr Duration kPatience = 3s;

struct Wait {
  std::string reason;  // completes "never became ready: "
  Instant look_again;
};

// Nothing once the page is ready.
std::optional<Wait> reason_to_wait(const PageState& page, const Traffic& traffic, const Waiting& waiting,
                                   Instant now);

// Why a ready page is not fit to store, if so.
std::optional<std::string> reason_to_reject(const PageState& page, const Traffic& traffic);

// Why a ready page may be the site's way to say "not found", if so. This comes before a reason to reject.
std::optional<std::string> reason_to_think_gone(const PageState& page, const Traffic& traffic);

// Why a script's redirect is not believed, if so: many sites leave for an error page when their API is down.
std::optional<std::string> reason_to_doubt_redirect(const Traffic& traffic);

}  // namespace prerenderd
