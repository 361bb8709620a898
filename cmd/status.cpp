#include <fmt/format.h>
#include <unistd.h>

#include <thread>

#include "cmd/admin_client.h"
#include "cmd/output.h"
#include "scheduler/pacing/time_left.h"

namespace prerenderd {
namespace {

using nlohmann::json;

// The rows of bars. It remembers earlier calls, for its estimates.
class Progress {
 public:
  std::string text(const json& status) {
    table_ = {};
    const json& targets = status["targets"];
    const std::uint64_t pages = targets["all"].get<std::uint64_t>() - targets.value("not_html", 0UL);
    bar("Rendered", targets["rendered"], pages, "pages");
    bar("Current", targets["current"], pages, "pages");

    const json& walk = status["walk"];
    if (walk["state"] == "walking") {
      bar("Walk", walk["sitemaps"],
          walk["sitemaps"].get<std::int64_t>() + walk["sitemaps_left"].get<std::int64_t>(), "sitemaps");
    } else if (!walk["outcome"].is_null()) {
      table_.add(
          {"Walk", fmt::format("{} {}, {} URLs; next {}", plain(walk["outcome"]), relative(walk["ended_at"]),
                               plain(walk["urls"]), relative(walk["next_at"]))});
    }

    const json& pass = status["pass"];
    if (pass["running"] == true) {
      bar("Pass", pass["probed"], pass["total"], "sources");
    } else if (!pass["ended_at"].is_null()) {
      table_.add(
          {"Pass", fmt::format("ended {}, {} probed", relative(pass["ended_at"]), plain(pass["probed"]))});
    }
    return table_.text("Progress");
  }

 private:
  void bar(const std::string& name, std::uint64_t done, std::uint64_t total, const char* unit) {
    total = std::max(total, done);
    const auto left =
        estimates_[name].observe(std::chrono::steady_clock::now(), static_cast<std::int64_t>(total - done));
    table_.add({name, progress_bar(done, total, unit) +
                          (left && done < total ? ", about " + brief(*left) + " left" : "")});
  }

  Table table_;
  std::map<std::string, TimeLeft> estimates_;
};

std::string counts(const json& status) {
  const json& targets = status["targets"];
  const json& backlog = status["backlog"];
  const auto waiting = [&](const std::string& stage) {
    const Seconds oldest(backlog[stage + "_oldest_seconds"].get<double>());
    return backlog[stage] == 0 ? "none"
                               : fmt::format("{}, the oldest for {}", plain(backlog[stage]), brief(oldest));
  };
  Table table;
  table.add({"Site", plain(status["origins"])});
  table.add({"Targets",
             fmt::format("{}: {} listed, {} verified, {} outdated, {} failing, {} held",
                         plain(targets["all"]), plain(targets["listed"]), plain(targets["verified"]),
                         plain(targets["outdated"]), plain(targets["failing"]), plain(targets["held"]))});
  table.add({"Sources", plain(status["sources"])});
  table.add({"Awaiting a trigger", waiting("trigger")});
  table.add({"Awaiting a renderer", waiting("render")});
  table.add({"Rendering",
             status["paused"] == true ? "paused; `prerenderd resume` goes on" : plain(backlog["rendering"])});
  return table.text();
}

std::string warnings(const json& status) {
  const json& walk = status["walk"];
  Table table;
  for (const json& incident : status["incidents"]) {
    table.add({"Incident", fmt::format("{} pages are held since {}. Of each: {}", plain(incident["pages"]),
                                       relative(incident["since"]), plain(incident["reason"]))});
    table.add({"", fmt::format("Such as {}. If that is meant: prerenderd accept PREFIX",
                               plain(incident["examples"]))});
  }
  if (status["failing_sources"] > 0)
    table.add({"Probes", fmt::format("fail for {} of {} sources, so changes may go unseen",
                                     plain(status["failing_sources"]), plain(status["sources"]))});
  for (const json& channel : status["failing_channels"])
    table.add({"Announcing", fmt::format("{}: {}", plain(channel["name"]), plain(channel["failure"]))});
  for (const json& origin : status["metered_origins"]) table.add({"Origin", plain(origin["advice"])});
  for (const char* name : {"message", "warning"}) {
    if (!walk[name].is_null()) table.add({"Walk", plain(walk[name])});
  }
  for (const json& held : walk["held"]) {
    table.add({"Held", fmt::format("{} lost {} of {} URLs {}", plain(held["url"]), plain(held["lost"]),
                                   plain(held["had"]), relative(held["since"]))});
  }
  for (const json& rule : status["pass"]["rules_in_doubt"])
    table.add({"Canary", "tripped for " + plain(rule)});
  for (const json& route : status["distrusted_routes"]) {
    table.add({"Route", fmt::format("{} had a change that no probe saw, {}", plain(route["route"]),
                                    relative(route["missed_at"]))});
  }
  return table.text("Warnings");
}

std::string lists(const json& status) {
  Table nodes;
  for (const json& node : status["nodes"]) {
    nodes.add({plain(node["name"]), plain(node["version"]), plain(node["roles"]),
               "started " + relative(node["started_at"]),
               node["leads"].empty() ? "" : "leads " + plain(node["leads"])});
  }
  Table invalidations;
  for (const json& one : status["invalidations"]) {
    invalidations.add({one["id"].dump(), plain(one["prefix"]), relative(one["created_at"]),
                       one["withhold"] == true ? "withholds" : ""});
  }
  Table sites;
  for (const json& site : status["sites"]) {
    const json& targets = site["targets"];
    sites.add({plain(site["name"]), plain(targets["all"]) + " targets",
               plain(targets["current"]) + " current", plain(targets["failing"]) + " failing",
               plain(targets["held"]) + " held"});
  }
  Table removals;
  for (const json& one : status["removals"])
    removals.add({one["id"].dump(), plain(one["prefix"]), relative(one["created_at"]),
                  one["exact"] == true ? "" : "and all under it"});
  Table changed;
  for (const json& one : status["recent_changes"]) {
    changed.add({relative(one["at"]), plain(one["source"]), changes(one["fields"])});
  }
  Table failed;
  for (const json& one : status["recent_failures"]) {
    failed.add({relative(one["at"]), plain(one["url"]), plain(one["reason"])});
  }
  return (status["sites"].size() > 1 ? sites.text("Sites") : "") + nodes.text("Nodes") +
         invalidations.text("Invalidations") + removals.text("Removals") + changed.text("Recent changes") +
         failed.text("Recent failures");
}

}  // namespace

int status_command(const OperatorOptions& options, bool watch) {
  const AdminClient daemon(options);
  const char* between = !watch ? "" : isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[2J" : "\n";
  Progress progress;
  for (;; std::this_thread::sleep_for(1s)) {
    const json status = daemon.get("/v1/status");
    if (options.json) {
      print_json(status);
    } else {
      print(between + counts(status) + progress.text(status) + warnings(status) + lists(status));
    }
    if (!watch) return 0;
  }
}

}  // namespace prerenderd
