#include "daemon/render/chromium/page_scripts.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include "scheduler/render/capture.h"

namespace prerenderd::chromium {
namespace {

// The built-ins are bound first, because a page is free to have a global `Text` or `Comment` of its own.
constexpr const char* kBuiltIns =
    "const { Comment, CSS, Element, Event, Map, Node, Promise, Reflect, Set, Text, URL, getComputedStyle, "
    "scrollTo } = "
    "window;";

constexpr const char* kModules =
#include "embedded/daemon/render/chromium/page/awaited.mjs.inc"
#include "embedded/daemon/render/chromium/page/clock.mjs.inc"
#include "embedded/daemon/render/chromium/page/head.mjs.inc"
#include "embedded/daemon/render/chromium/page/hooks.mjs.inc"
#include "embedded/daemon/render/chromium/page/inspect.mjs.inc"
#include "embedded/daemon/render/chromium/page/install.mjs.inc"
#include "embedded/daemon/render/chromium/page/layout.mjs.inc"
#include "embedded/daemon/render/chromium/page/serialize.mjs.inc"
#include "embedded/daemon/render/chromium/page/styles.mjs.inc"
#include "embedded/daemon/render/chromium/page/watch.mjs.inc"
    ;

// A page cannot be given modules before its own scripts. These import only each other's functions, each in
// one line, so they work as one script without those words. The browser copies the text for every document,
// so comments and indentation go too.
std::string as_one_script(std::string modules) {
  RE2::GlobalReplace(&modules, R"((?m)^import .*|^export |/\*\*(?s:.*?)\*/|^ *//.*|^ +)", "");
  return modules;
}

std::optional<Duration> span_of(const Json& milliseconds) {
  return milliseconds.is_null() ? std::nullopt : std::optional(Duration(milliseconds.get<Duration::rep>()));
}

}  // namespace

const std::string& installation() {
  // The empty page between two renders needs none of it.
  static const std::string text = to_text(
      {{"source",
        fmt::format(
            "if (window !== top || location.protocol !== 'about:') (() => {{ {}\n{}install({}); }})()",
            kBuiltIns, as_one_script(kModules), kMaxSnapshotBytes)}});
  return text;
}

std::string look_expression(const Step& step, const std::string& wait_for, bool away, bool write) {
  return fmt::format("window.__prerenderd?.look({})", to_text({{"waitFor", wait_for},
                                                               {"skip", step.most.count()},
                                                               {"reveal", step.kind == Step::Kind::reveal},
                                                               {"pin", step.pin},
                                                               {"away", away},
                                                               {"write", write}}));
}

PageState page_state_of(const Json& described) {
  const Json& flag = described.at("readyFlag");
  return {.parsed = described.at("parsed"),
          .loaded = described.at("loaded"),
          .ready_flag = flag.is_null() ? std::nullopt : std::optional(flag.get<bool>()),
          .found = described.at("found"),
          .declares_status = described.at("declaresStatus"),
          .left = described.at("left"),
          .text = described.at("text"),
          .scripted_text = described.at("scriptedText"),
          .size = described.at("size"),
          .placeholder = described.at("placeholder"),
          .apologises = described.at("apologises"),
          .reacted = described.at("reacted"),
          .exception = described.at("exception"),
          .since_change = span_of(described.at("sinceChange")).value(),
          .work_age = span_of(described.at("workAge")),
          .question_age = span_of(described.at("questionAge")),
          .answer_age = span_of(described.at("answerAge")),
          .busy = described.at("busy"),
          .next_in = span_of(described.at("nextIn")),
          .ahead = span_of(described.at("ahead")).value(),
          .has_timers = described.at("hasTimers"),
          .wants_frame = described.at("wantsFrame"),
          .lazy = described.at("lazy")};
}

}  // namespace prerenderd::chromium
