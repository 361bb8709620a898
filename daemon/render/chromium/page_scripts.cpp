#include "daemon/render/chromium/page_scripts.h"

#include <fmt/format.h>

#include "scheduler/render/capture.h"

namespace prerenderd::chromium {
namespace {

// The built-ins are bound first, because a page is free to have a global `Text` or `Comment` of its own.
constexpr const char* kScript =
    "(() => { const { Comment, CSS, Element, Node, Reflect, Set, Text, getComputedStyle, scrollTo } = "
    "window;\n"
#include "embedded/daemon/render/chromium/inspect.js.inc"
#include "embedded/daemon/render/chromium/serialize.js.inc"
#include "embedded/daemon/render/chromium/watch.js.inc"
    "install(inspect, serialize); })()";

}  // namespace

const std::string& installation() {
  static const std::string text = to_text({{"source", kScript}});
  return text;
}

std::string inspect_expression(const std::string& wait_for) {
  return fmt::format("window.__prerenderd?.inspect({})", to_text(wait_for));
}

PageState page_state_of(const Json& inspected) {
  const Json& flag = inspected.at("readyFlag");
  return {.parsed = inspected.at("parsed"),
          .loaded = inspected.at("loaded"),
          .ready_flag = flag.is_null() ? std::nullopt : std::optional(flag.get<bool>()),
          .found = inspected.at("found"),
          .declares_status = inspected.at("declaresStatus"),
          .text = inspected.at("text"),
          .scripted_text = inspected.at("scriptedText"),
          .placeholder = inspected.at("placeholder"),
          .apologises = inspected.at("apologises"),
          .reacted = inspected.at("reacted"),
          .exception = inspected.at("exception"),
          .since_change = Duration(inspected.at("sinceChange").get<int>()),
          .since_growth = Duration(inspected.at("sinceGrowth").get<int>()),
          .busy = inspected.at("busy"),
          .has_timers = inspected.at("hasTimers")};
}

std::string serialize_expression() {
  return fmt::format("__prerenderd.serialize({})", kMaxSnapshotBytes);
}

}  // namespace prerenderd::chromium
