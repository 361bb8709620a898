#include "support/daemon.h"

#include <fmt/format.h>

#include <csignal>

#include "scheduler/base/pattern.h"
#include "scheduler/url/url.h"
#include "support/series.h"
#include "support/wait.h"

namespace prerenderd::test {

using nlohmann::json;

Daemon::Daemon(DaemonOptions options) : options_(std::move(options)) {
  start();
}

Daemon::~Daemon() {
  const auto ended = program_->process().wait(0ms);
  if (ended == 128 + SIGKILL) return;
  const int status = ended ? *ended : stop();
  if (status != 0 || getenv("SHOW_DAEMON_LOG") != nullptr)
    fmt::print(stderr, "The daemon ended with {}:\n{}\n", status, log());
  if (status != 0) std::abort();
}

void Daemon::start() {
  std::vector<std::string> arguments{PRERENDERD_BINARY, "run", "--config",
                                     scratch_.write("prerenderd.toml", options_.config)};
  if (!options_.site.empty()) arguments.push_back(options_.site);
  std::vector<std::string> settings{"state_dir=" + state_dir(), "serve.listen=127.0.0.1:0",
                                    "admin.listen=127.0.0.1:0"};
  if (!options_.database.empty()) settings.push_back("database.url=" + options_.database);
  settings.insert(settings.end(), options_.settings.begin(), options_.settings.end());
  for (const auto& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
  program_ = std::make_unique<Program>(std::move(arguments));

  const Pattern ready(R"(is ready: (?:crawlers on (\S+) and )?admin on (\S+) )");
  eventually([&] { return ready.matches(log()) || program_->process().wait(0ms); }, 120s);
  const auto found = ready.captures(log());
  if (!found) fail("the daemon did not start");
  serve_url_ = found->at(1);
  admin_url_ = found->at(2);
}

int Daemon::stop() {
  program_->process().signal(SIGTERM);
  return program_->wait();
}

void Daemon::kill() {
  program_->process().signal(SIGKILL);
  program_->wait();
}

void Daemon::reload(const std::string& config) {
  const auto reloads = [&] {
    return metric(R"(reloads_total{outcome="done"})") + metric(R"(reloads_total{outcome="failed"})");
  };
  const double before = reloads();
  scratch_.write("prerenderd.toml", options_.config = config);
  program_->process().signal(SIGHUP);
  if (!eventually([&] { return reloads() > before; })) fail("no reload");
}

void Daemon::fail(const std::string& what) const {
  throw std::runtime_error(fmt::format("{}\n{}", what, log()));
}

Fetched Daemon::page(const std::string& url, const http::Headers& headers) const {
  return fetch("GET", serve_url_ + "/" + url, headers);
}

Fetched Daemon::call(const std::string& method, const std::string& path, const json& body) const {
  http::Headers headers{{"content-type", "application/json"}};
  for (const std::string& setting : options_.settings) {
    if (setting.starts_with("admin.token="))
      headers.emplace_back("authorization", "Bearer " + setting.substr(setting.find('=') + 1));
  }
  return fetch(method, admin_url_ + path, headers, body.is_null() ? "" : body.dump());
}

json Daemon::parsed(const Fetched& answer) const {
  if (answer.status / 100 != 2) fail(fmt::format("the call got {}: {}", answer.status, answer.body));
  return json::parse(answer.body);
}

json Daemon::get(const std::string& path) const {
  return parsed(call("GET", path));
}

json Daemon::post(const std::string& path, const json& body) const {
  return parsed(call("POST", path, body));
}

json Daemon::target(const std::string& url) const {
  const Fetched answer = call("GET", "/v1/targets?url=" + percent_encode(url));
  return answer.status == 404 ? json() : parsed(answer);
}

json Daemon::status() const {
  json answer = get("/v1/status");
  const json asked_at = answer.at("now");
  const auto counted = [&] { return answer.at("taken_at") >= asked_at; };
  if (!counted() && !eventually([&] { return answer = get("/v1/status"), counted(); }, 5min))
    fail("the counts stay old");
  return answer;
}

double Daemon::metric(const std::string& series) const {
  const std::string page = fetch("GET", admin_url_ + "/metrics").body;
  const std::string start = "\nprerenderd_" + series + " ";
  const auto at = page.find(start);
  if (at == std::string::npos) fail("there is no series " + series);
  return std::strtod(&page[at + start.size()], nullptr);
}

void Daemon::await_metric(const std::string& series, double at_least) const {
  if (!eventually([&] { return metric(series) >= at_least; })) {
    fail(fmt::format("{} stayed at {}, short of {}", series, metric(series), at_least));
  }
}

double Daemon::await_settled() const {
  const auto activity = [&] { return std::pair(metric(kStored) + metric(kRenderedSame), metric(kChanged)); };
  auto last = activity();
  const bool settled = eventually(
      [&] {
        await_metric(kPasses, metric(kPasses) + 3);
        const json counts = status();
        const json& backlog = counts["backlog"];
        const bool idle =
            counts["targets"]["outdated"] == 0 && backlog["render"] == 0 && backlog["rendering"] == 0;
        return std::exchange(last, activity()) == activity() && idle;
      },
      120s);
  if (!settled) fail("renders do not come to an end");
  return last.first;
}

json Daemon::lease(int limit, int wait_ms) const {
  return post("/v1/leases", {{"limit", limit}, {"wait_ms", wait_ms}})["jobs"];
}

json Daemon::await_jobs(std::size_t count) const {
  json jobs = json::array();
  const bool enough = eventually([&] {
    for (const json& job : lease(static_cast<int>(count - jobs.size()), 1000)) jobs.push_back(job);
    return jobs.size() >= count;
  });
  if (!enough) fail(fmt::format("{} of {} jobs came", jobs.size(), count));
  return jobs;
}

json Daemon::complete(const json& job, const std::string& html, int status, const json& headers) const {
  json result{{"lease", job["lease"]}};
  for (const json& device : job["devices"]) {
    result["snapshots"].push_back(
        {{"device", device}, {"status", status}, {"headers", headers}, {"html", html}});
  }
  return post("/v1/leases/results", {{"results", json::array({result})}});
}

void Daemon::store(const std::string& url, const std::string& html, int status, const json& headers) const {
  post("/v1/refresh", {{"urls", {url}}});
  const json job = await_jobs(1)[0];
  if (job["url"] != target(url)["url"]) fail("another target was due: " + job.dump());
  if (complete(job, html, status, headers)["accepted"] != 1) fail("the result was not accepted");
}

}  // namespace prerenderd::test
