// The commands that list pages, findings and crawls.
#include <fmt/format.h>

#include <set>

#include "cmd/admin_client.h"
#include "cmd/output.h"

namespace prerenderd {
namespace {

using nlohmann::json;

// Follows `next` until it has `limit` items of the list `name`, or all of them for 0.
json collect(const AdminClient& daemon, const std::string& name, Query filter, std::size_t limit) {
  constexpr std::size_t kMostPerCall = 1000;
  json items = json::array();
  for (;;) {
    filter["limit"] =
        std::to_string(limit == 0 ? kMostPerCall : std::min(kMostPerCall, limit - items.size()));
    const json answer = daemon.get("/v1/" + name, filter);
    items.insert(items.end(), answer[name].begin(), answer[name].end());
    if (answer["next"].is_null() || (limit != 0 && items.size() >= limit))
      return {{name, items}, {"next", answer["next"]}};
    filter["after"] = answer["next"];
  }
}

std::string more(const json& list) {
  return list["next"].is_null() ? "" : "There are more. --limit 0 shows all.\n";
}

std::string requested(const json& pages, const std::string& title) {
  Table table;
  for (const json& page : pages)
    table.add({plain(page["requests"]), plain(page["status"]), plain(page["url"])});
  return table.text(title);
}

std::string urls_of(const json& list, const std::string& title) {
  Table table;
  for (const json& page : list["pages"]) table.add({plain(page["url"])});
  if (!list["next"].is_null()) table.add({"..."});
  return table.text(title);
}

std::string overview_of_crawls(const AdminClient& daemon, const std::string& crawler) {
  const json report = daemon.get("/v1/crawlers", {{"crawler", crawler}});
  std::set<json> shown;
  Table days;
  for (const json& day : report["days"]) {
    if (shown.insert(day["day"]); shown.size() > 7) break;
    days.add({plain(day["day"]), plain(day["crawler"]), plain(day["requests"])});
  }
  const json unfetched =
      daemon.get("/v1/pages", {{"unfetched_by", crawler.empty() ? "any" : crawler}, {"limit", "10"}});
  return days.text("Requests by day (UTC)") + requested(report["most_requested"], "Most requested") +
         requested(report["unlisted"], "Asked for, but in no sitemap") +
         urls_of(unfetched, "Listed, but never fetched");
}

}  // namespace

int pages_command(const OperatorOptions& options, const Query& filter, std::size_t limit) {
  const json list = collect(AdminClient(options), "pages", filter, limit);
  if (options.json) {
    print_json(list);
    return 0;
  }
  Table table;
  for (const json& page : list["pages"]) {
    const json& note = page["failure"].is_null() ? page["unverified_because"] : page["failure"];
    table.add({plain(page["state"]), plain(page["status"]), relative(page["rendered_at"]), plain(page["url"]),
               plain(note)});
  }
  print(list["pages"].empty() ? "No page matches.\n" : table.text() + more(list));
  return 0;
}

int audit_command(const OperatorOptions& options, const std::string& fail_on) {
  const AdminClient daemon(options);
  json report = daemon.get("/v1/audit");
  // Each call audits more of what is waiting, unless pages are stored as fast as that.
  for (json before; report["unaudited"] > 0 && (before.is_null() || report["unaudited"] < before);) {
    before = report["unaudited"];
    report = daemon.get("/v1/audit");
  }
  const json& findings = report["findings"];
  if (options.json) {
    print_json(report);
  } else {
    print(fmt::format("Pages audited: {}.{}\n", plain(report["audited"]),
                      findings.empty() ? " Nothing is wrong with them." : ""));
    for (const json& finding : findings) {
      print(urls_of(daemon.get("/v1/pages", {{"finding", finding["kind"]}, {"limit", "5"}}),
                    fmt::format("{} ({}, pages: {})\n{}", plain(finding["kind"]), plain(finding["severity"]),
                                plain(finding["pages"]), plain(finding["advice"]))));
    }
  }
  const auto fails = [&](const json& finding) {
    return fail_on == "warning" || finding["severity"] == fail_on;
  };
  return std::any_of(findings.begin(), findings.end(), fails) ? 1 : 0;
}

int crawls_command(const OperatorOptions& options, const std::string& url, const std::string& crawler,
                   std::size_t limit) {
  const AdminClient daemon(options);
  const json list = collect(daemon, "crawls", {{"url", url}, {"crawler", crawler}}, limit);
  if (options.json) {
    print_json(list);
    return 0;
  }
  Table table;
  for (const json& crawl : list["crawls"]) {
    table.add({plain(crawl["at"]), plain(crawl["crawler"]), plain(crawl["status"]), plain(crawl["answer"]),
               plain(crawl["url"]), crawl["requests"] == 1 ? "" : plain(crawl["requests"]) + " times"});
  }
  print("Crawlers are named by their user agent, which anyone can send.\n" +
        (url.empty() ? overview_of_crawls(daemon, crawler) : "") +
        (list["crawls"].empty() ? "\nNo request matches.\n" : table.text("Latest requests") + more(list)));
  return 0;
}

}  // namespace prerenderd
