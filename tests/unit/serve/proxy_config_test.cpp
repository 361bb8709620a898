#include "scheduler/serve/proxy_config.h"

#include <fmt/ranges.h>

#include <fstream>

#include "config/settings.h"
#include "scheduler/base/pattern.h"
#include "scheduler/serve/agent.h"
#include "support/catch.h"
#include "support/program.h"
#include "support/text.h"
#include "support/user_agents.h"

namespace prerenderd::test {
namespace {

std::string whole_config(const std::string& proxy, const std::vector<std::string>& origins) {
  std::string text;
  for (const ProxyFile& file : proxy_config(proxy, {"[::1]:3100", origins, 50s, 10s})) text += file.text;
  return text;
}

TEST_CASE("the daemon and the proxies agree on who is a crawler", "[serve]") {
  const Pattern proxies(fmt::format("(?i){}", fmt::join(crawler_patterns(), "|")));
  for (const std::string agent : kCrawlerAgents) {
    CAPTURE(agent);
    CHECK_FALSE(read_user_agent(agent).crawler.empty());
    CHECK(proxies.matches(agent));
  }
  for (const std::string agent : kBrowserAgents) {
    CAPTURE(agent);
    CHECK(read_user_agent(agent).crawler.empty());
    CHECK_FALSE(proxies.matches(agent));
  }
  CHECK(proxies.expression().find_first_of("\\\"'`@") == std::string::npos);
}

TEST_CASE("a proxy's configuration has every origin and the daemon's settings", "[serve]") {
  std::vector<std::string> origins{"http://site7.example", "http://[::1]:8080"};
  for (int i = 0; i < 100; ++i) origins.push_back(fmt::format("https://site{}.example", i));
  for (const std::string& proxy : proxy_names()) {
    CAPTURE(proxy);
    const std::string text = whole_config(proxy, origins);
    CHECK_FALSE(mentions(text, origins[0]));  // its host has an https origin too
    CHECK(std::all_of(origins.begin() + 1, origins.end(),
                      [&](const auto& each) { return mentions(text, each); }));
    CHECK(mentions(text, "[::1]:3100"));
    CHECK(Pattern(R"((?i)(timeout|seconds).*\b60s?\b)").matches(text));
    CHECK(mentions(text, "REPLACE_WITH_SERVE_TOKEN"));
    CHECK_FALSE(Pattern("@[A-Z]").matches(text));
  }
  CHECK_THROWS_AS(whole_config("caddy", {}), std::invalid_argument);
  CHECK_THROWS_AS(whole_config("iis", origins), std::invalid_argument);
}

TEST_CASE("the shipped nginx files are the generated ones", "[serve][docs]") {
  const auto serve = config::default_settings().serve;
  const ProxyFacts defaults{fmt::format("{}:{}", serve.listen.address, serve.listen.port),
                            {},
                            serve.wait + serve.origin_timeout,
                            serve.idle_timeout};
  for (const ProxyFile& file : proxy_config("nginx", defaults)) {
    const std::string path = fmt::format("{}/deploy/nginx/{}", PRERENDERD_SOURCE_DIR, file.name);
    if (getenv("UPDATE_DOCS") != nullptr) std::ofstream(path) << file.text;
    INFO("run this test with UPDATE_DOCS=1");
    CHECK(read_file(path) == file.text);
  }
}

}  // namespace
}  // namespace prerenderd::test
