#include <fmt/format.h>

#include "cmd/admin_client.h"
#include "cmd/output.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

using nlohmann::json;

std::string next_render(const json& target) {
  if (!target["removal"].is_null()) return "none while it is removed";
  if (target["rendering"] == true) return "under way";
  if (target["awaits_trigger"] == true) return "when the trigger queue reaches it, or a crawler asks";
  return fmt::format("{} ({})", relative(target["next_render_at"]), plain(target["next_render_at"]));
}

std::string facts(const json& target) {
  Table table;
  table.add({"Key", plain(target["url"])});
  table.add({"Answer", plain(target["summary"])});
  table.add({"Listed", target["listed"] == true ? "yes" : "no, in no sitemap"});
  table.add({"Verified", target["verified"] == true ? "yes, all its sources are probed" : "no"});
  for (const json& why : target["unverified_because"]) table.add({"", plain(why)});
  if (const json& held = target["held"]; !held.is_null()) {
    table.add({"Held", fmt::format("since {}, as {}; believed {} at the latest", relative(held["since"]),
                                   plain(held["reason"]), relative(held["until"]))});
  }
  if (target["invalidated"] == true) table.add({"Invalidated", "yes, see `prerenderd status`"});
  if (!target["detected_at"].is_null()) table.add({"Change detected", relative(target["detected_at"])});
  table.add({"Last render", relative(target["rendered_at"])});
  table.add({"Next render", next_render(target)});
  if (const json& interval = target["interval_seconds"]; !interval.is_null())
    table.add({"Interval", brief(Seconds(interval.get<double>()))});
  table.add({"Requests a week", plain(target["requests_per_week"])});
  if (const json& failure = target["last_failure"]; !failure.is_null()) {
    table.add({"Last failure", fmt::format("{}, attempt {}: {}", relative(failure["at"]),
                                           plain(failure["attempts"]), plain(failure["reason"]))});
  }
  return table.text();
}

std::string parts(const json& target) {
  Table snapshots;
  for (const json& one : target["snapshots"]) {
    snapshots.add({plain(one["device"]), "status " + plain(one["status"]), plain(one["bytes"]) + " bytes",
                   "changed " + relative(one["changed_at"])});
  }
  Table sources;
  for (const json& one : target["sources"]) {
    sources.add({plain(one["state"]), fmt::format("{} {}", plain(one["method"]), plain(one["url"]))});
    const char* learned = one["shell"] == true ? "a shell that pages share" : "learned";
    sources.add(
        {"", fmt::format("{}, probed {}", one["rule"].is_null() ? learned : "rule " + plain(one["rule"]),
                         relative(one["probed_at"]))});
    if (!one["failure"].is_null()) sources.add({"", "the last probe failed: " + plain(one["failure"])});
    if (!one["last_change"].empty())
      sources.add(
          {"", fmt::format("changed {}: {}", relative(one["changed_at"]), changes(one["last_change"]))});
    if (!one["masked"].empty()) sources.add({"", "masked as noise: " + plain(one["masked"])});
  }
  Table findings;
  for (const json& one : target["findings"]) findings.add({plain(one["kind"]), plain(one["advice"])});
  for (const json& link : target["broken_links"]) findings.add({"gone", plain(link)});
  Table timeline;
  for (const json& one : target["timeline"])
    timeline.add({plain(one["at"]), plain(one["step"]), plain(one["detail"])});
  return snapshots.text("Snapshots") + sources.text("Sources") + findings.text("Findings") +
         timeline.text("Timeline");
}

}  // namespace

int explain_command(const OperatorOptions& options, const std::string& url) {
  const json target = AdminClient(options).call("GET", "/v1/targets?url=" + percent_encode(url));
  if (options.json) {
    print_json(target);
  } else {
    print(facts(target) + parts(target));
  }
  return 0;
}

}  // namespace prerenderd
