#include <fmt/format.h>

#include <regex>
#include <set>

#include "scheduler/url/url.h"
#include "support/catch.h"
#include "support/postgres.h"
#include "support/shop.h"
#include "support/wait.h"
#include "support/wire.h"

using namespace prerenderd::test;
using nlohmann::json;

namespace {

const std::string kDeploy = PRERENDERD_SOURCE_DIR "/deploy/";

void check_succeeds(std::vector<std::string> arguments) {
  const Program program(std::move(arguments));
  const int status = program.wait();
  INFO(program.out() << program.err());
  CHECK(status == 0);
}

std::set<std::string> matches(const std::string& text, const std::string& pattern) {
  const std::regex compiled(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), compiled), {}};
}

}  // namespace

TEST_CASE("each alert fires past its threshold, and not short of it", "[prometheus]") {
  const std::string tests = PRERENDERD_SOURCE_DIR "/tests/interop/prometheus/alerts_test.yml";
  check_succeeds({"promtool", "check", "config", kDeploy + "prometheus/prometheus.yml"});
  check_succeeds({"promtool", "test", "rules", tests});
  CHECK(matches(read_file(kDeploy + "prometheus/alerts.yml"), R"(Prerenderd\w+)") ==
        matches(read_file(tests), R"(Prerenderd\w+)"));
}

TEST_CASE("Prometheus scrapes the daemon, and finds every series of the alerts and the dashboard",
          "[prometheus]") {
  Shop shop(1);
  Postgres postgres;
  const Daemon daemon({shop.origin().url(), postgres.url(), {"render.engine=none", "admin.token=t"}});
  const Scratch scratch;
  check_succeeds({"sh", "-c", R"(promtool check metrics <"$0")",
                  scratch.write("page", daemon.call("GET", "/metrics").body)});

  const std::string address = fmt::format("127.0.0.1:{}", free_port());
  const json config{
      {"global", {{"scrape_interval", "1s"}}},
      {"scrape_configs",
       {{{"job_name", "prerenderd"}, {"static_configs", {{{"targets", {daemon.admin_url().substr(7)}}}}}}}}};
  const Program prometheus({"prometheus", "--config.file=" + scratch.write("prometheus.yml", config.dump()),
                            "--storage.tsdb.path=" + (scratch.path() / "data").string(),
                            "--web.listen-address=" + address});
  const auto query = [&](const std::string& expression) {
    return fetch("GET", fmt::format("http://{}/api/v1/query?query={}", address,
                                    prerenderd::percent_encode(expression)));
  };
  const auto finds = [&](const std::string& expression) { return query(expression).has(R"("value")"); };
  daemon.store(shop.page(1), "Kettle");
  daemon.page(shop.page(1));
  REQUIRE(eventually([&] { return finds(R"(prerenderd_crawler_requests_total{crawler="google"} == 1)"); }));

  std::string named = read_file(kDeploy + "prometheus/alerts.yml");
  const json dashboard = json::parse(read_file(kDeploy + "grafana/dashboard.json"));
  for (const json& panel : dashboard["panels"]) {
    for (const json& target : panel["targets"]) {
      std::string expression =
          std::regex_replace(target["expr"].get<std::string>(), std::regex(R"(\$__\w+)"), "5m");
      expression = std::regex_replace(expression, std::regex(R"(\$job)"), "prerenderd");
      INFO(expression);
      CHECK(query(expression).status == 200);
      named += " " + expression;
    }
  }
  // With their label values. A name that goes on with a colon is a recording rule's.
  const auto selectors = matches(named, R"(\bprerenderd_\w+\b(?!:)(\{[^}]*\})?)");
  CHECK(selectors.size() > 40);
  for (const std::string& selector : selectors) {
    INFO(selector);
    CHECK(finds(selector));
  }
}
