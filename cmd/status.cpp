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
    bar("Rendered", targets["rendered"], targets["all"], "pages");
    bar("Current", targets["current"], targets["all"], "pages");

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
    constexpr std::size_t kWidth = 24;
    total = std::max(total, done);
    const std::size_t percent = total == 0 ? 0 : 100 * done / total;
    const auto left =
        estimates_[name].observe(std::chrono::steady_clock::now(), static_cast<std::int64_t>(total - done));
    table_.add({name, fmt::format("[{:.<{}}] {:3}%  {} of {} {}{}", std::string(percent * kWidth / 100, '#'),
                                  kWidth, percent, plain(done), plain(total), unit,
                                  left && done < total ? ", about " + brief(*left) + " left" : "")});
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
  table.add(
      {"Targets", fmt::format("{}: {} listed, {} verified, {} outdated, {} failing, {} held", plain(targets["all"]),
                              plain(targets["listed"]), plain(targets["verified"]),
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
    table.add({"", fmt::format("Such as {}. If that is meant: prerenderd accept PREFIX", plain(incident["examples"]))});
  }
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
  Table changed;
  for (const json& one : status["recent_changes"]) {
    changed.add({relative(one["at"]), plain(one["source"]), changes(one["fields"])});
  }
  Table failed;
  for (const json& one : status["recent_failures"]) {
    failed.add({relative(one["at"]), plain(one["url"]), plain(one["reason"])});
  }
  return nodes.text("Nodes") + invalidations.text("Invalidations") + changed.text("Recent changes") +
         failed.text("Recent failures");
}

}  // namespace

int status_command(const OperatorOptions& options, bool watch) {
  const AdminClient daemon(options);
  const char* between = !watch ? "" : isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[2J" : "\n";
  Progress progress;
  for (;; std::this_thread::sleep_for(1s)) {
    const json status = daemon.call("GET", "/v1/status");
    if (options.json) {
      print_json(status);
    } else {
      print(between + counts(status) + progress.text(status) + warnings(status) + lists(status));
    }
    if (!watch) return 0;
  }
}

}  // namespace prerenderd
