// The operator commands that make one call and report it in a line.
#include <fmt/format.h>

#include "cmd/admin_client.h"
#include "cmd/output.h"

namespace prerenderd {
namespace {

using nlohmann::json;

int report(const OperatorOptions& options, const json& answer, const std::string& line) {
  if (options.json) {
    print_json(answer);
  } else {
    print(line + "\n");
  }
  return 0;
}

}  // namespace

int refresh_command(const OperatorOptions& options, const std::vector<std::string>& urls) {
  const json answer = AdminClient(options).call("POST", "/v1/refresh", {{"urls", urls}});
  return report(
      options, answer,
      urls.size() == 1 ? "The page is due now." : plain(answer["accepted"]) + " pages are due now.");
}

int accept_command(const OperatorOptions& options, const std::string& prefix) {
  const json answer = AdminClient(options).call("POST", "/v1/accept", {{"prefix", prefix}});
  return report(options, answer,
                answer["accepted"] == 0
                    ? fmt::format("Nothing is held under {}.", plain(answer["prefix"]))
                    : fmt::format("Pages held under {}: {}. They are rendered again, and believed.",
                                  plain(answer["prefix"]), plain(answer["accepted"])));
}

int invalidate_command(const OperatorOptions& options, const std::string& prefix, bool withhold) {
  if (prefix.empty()) throw Exit(kExitUsage, "give a PREFIX, or --undo ID");
  const json answer =
      AdminClient(options).call("POST", "/v1/invalidations", {{"prefix", prefix}, {"withhold", withhold}});
  return report(
      options, answer,
      fmt::format("Every page under {} is {}. To take that back: prerenderd invalidate --undo {}",
                  plain(answer["prefix"]), withhold ? "withheld" : "outdated", answer["id"].dump()));
}

int undo_invalidation_command(const OperatorOptions& options, std::int64_t id) {
  return report(options, AdminClient(options).call("DELETE", fmt::format("/v1/invalidations/{}", id)),
                fmt::format("Invalidation {} is undone.", id));
}

int remove_command(const OperatorOptions& options, const std::string& url, bool prefix) {
  if (url.empty()) throw Exit(kExitUsage, "give a URL, or --undo ID");
  const json answer = AdminClient(options).call("POST", "/v1/removals", {{prefix ? "prefix" : "url", url}});
  return report(options, answer,
                fmt::format("{}{} answers 410 now{}. To take that back: prerenderd remove --undo {}",
                            prefix ? "Every page under " : "", plain(answer["prefix"]),
                            prefix ? ", unless a route excludes it" : "", answer["id"].dump()));
}

int undo_removal_command(const OperatorOptions& options, std::int64_t id) {
  return report(options, AdminClient(options).call("DELETE", fmt::format("/v1/removals/{}", id)),
                fmt::format("Removal {} is undone. Its pages are rendered again.", id));
}

int pause_command(const OperatorOptions& options, bool paused) {
  return report(
      options, AdminClient(options).call("POST", paused ? "/v1/pause" : "/v1/resume", json::object()),
      paused ? "Rendering is paused on every node. Probing and serving go on." : "Rendering goes on.");
}

}  // namespace prerenderd
