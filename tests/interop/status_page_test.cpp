#include <fmt/format.h>

#include "daemon/render/chromium/process.h"
#include "support/catch.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/text.h"
#include "support/wait.h"

using namespace prerenderd::test;
using nlohmann::json;

TEST_CASE("the status page explains a URL in a real browser, and a site's text stays text", "[status-page]") {
  const std::string markup = "<img src=x onerror=alert(1)>";
  Shop shop(2);
  Postgres postgres;
  const Daemon daemon({shop.origin().url(),
                       postgres.url(),
                       {"render.engine=none", "render.warm_rate=100", "probe.interval=100ms",
                        "probe.rate_per_second=200", "admin.token=t"},
                       shop.rule()});
  for (const json& job : daemon.await_jobs(2)) daemon.complete(job, "Kettle");
  daemon.await_metric(kPasses, daemon.metric(kPasses) + 2);
  shop.set(1, "price", markup);
  daemon.complete(daemon.await_jobs(1)[0], "<h1>Kettle</h1>" + markup);
  daemon.post("/v1/refresh", {{"urls", {shop.page(2)}}});
  daemon.post("/v1/leases/results",
              {{"results", {{{"lease", daemon.await_jobs(1)[0]["lease"]}, {"error", markup}}}}});
  daemon.post("/v1/refresh", {{"urls", {shop.origin().url("/a.pdf")}}});
  postgres.connection().query(
      "UPDATE targets SET not_html = true, rendered_at = now(), due_at = now() + interval '1 day' WHERE url "
      "LIKE '%.pdf'");
  daemon.page(shop.page(1));
  daemon.await_metric(R"(batch_flush_size_count{batch="crawls"})", 1);
  REQUIRE(daemon.status()["targets"]["rendered"] == 2);

  const std::string script = PRERENDERD_SOURCE_DIR "/tests/interop/status_page/drive.mjs";
  const Program driver({"node", script, prerenderd::chromium::find_browser(""), daemon.admin_url(), "t",
                        "/p/1", std::to_string(daemon.id())});
  const int status = driver.wait();
  INFO(driver.out() << driver.err());
  REQUIRE(status == 0);
  const json seen = json::parse(driver.out());
  CHECK(seen["errors"].empty());
  CHECK(seen["outside"].empty());
  CHECK(seen["injected"] == 0);
  const std::string overview = seen["overview"];
  CHECK(mentions(overview, "2 of 2 pages"));
  CHECK(mentions(overview, "the worker says: " + markup));
  CHECK(mentions(overview, "100%"));
  CHECK(mentions(overview, "1 page is failing to render."));
  CHECK(!mentions(overview, "days"));
  CHECK(!mentions(overview, "of all sites"));
  CHECK(seen["too_wide"].empty());
  CHECK(seen["keeps_focus"] == true);
  CHECK(mentions(seen["pages"].get<std::string>(), shop.page(2)));
  CHECK(mentions(seen["crawlers"].get<std::string>(), "200 hit"));
  CHECK(mentions(seen["audit"].get<std::string>(), "Give the page a title."));
  const std::string target = seen["target"];
  CHECK(mentions(target, "crawlers get it as a hit"));
  CHECK(mentions(target, shop.origin().url("/api/products/1")));
  CHECK(mentions(target, "price 10 → "));
  CHECK(mentions(target, "<h1>Kettle</h1>" + markup));
  CHECK(mentions(target, "by google: 200, hit"));
  CHECK(daemon.target(shop.page(1))["last_failure"]["reason"] == "the worker says: on purpose");
}

TEST_CASE("an incident is accepted from the status page", "[status-page]") {
  constexpr int kPages = 6;
  Shop shop(kPages);
  Postgres postgres;
  const Daemon daemon({shop.origin().url(), postgres.url(), {"render.engine=none", "render.warm_rate=100"}});
  for (const json& job : daemon.await_jobs(kPages)) daemon.complete(job, "Kettle");
  daemon.post("/v1/invalidations", {{"prefix", "/p/"}});
  const auto open_incidents = [&] {
    for (const json& job : daemon.lease(100, 200)) daemon.complete(job, "Gone", 404);
    return daemon.get("/v1/status")["incidents"].size();
  };
  REQUIRE(eventually([&] { return open_incidents() == 1; }));

  const Program driver({"node", PRERENDERD_SOURCE_DIR "/tests/interop/status_page/accept.mjs",
                        prerenderd::chromium::find_browser(""), daemon.admin_url()});
  CHECK(eventually([&] { return open_incidents() == 0; }));
  const int status = driver.wait();
  INFO(driver.out() << driver.err());
  CHECK(status == 0);
  CHECK(mentions(driver.out(), "all that is held under " + shop.origin().url("/p/")));
  CHECK(eventually([&] { return open_incidents() == 0 && daemon.page(shop.page(1)).status == 404; }));
}

TEST_CASE("the status page tells sites apart, and names the item of a shared list that changed",
          "[status-page]") {
  std::array<Origin, 2> origins;
  Origin& shop = origins[0];
  Origin& docs = origins[1];
  json prices = std::vector(300, 10);
  for (Origin& origin : origins) {
    origin.list({"/1", "/2", "/3"});
    origin.set("/prices", {.body = prices.dump(), .type = "application/json"});
  }
  Postgres postgres;
  const Daemon daemon(
      {"",
       postgres.url(),
       {"render.engine=none", "render.warm_rate=100", "probe.interval=100ms", "probe.rate_per_second=200"},
       fmt::format("[[sites]]\nname = 'shop'\norigins = ['{}']\n[[sites]]\nname = 'docs'\norigins = ['{}']\n"
                   "routes = [{{ path = '^/private', exclude = true }}]",
                   shop.url(), docs.url())});
  for (const json& job : daemon.await_jobs(6)) {
    const std::string url = job["url"];
    const json source{{"url", url.substr(0, url.rfind('/')) + "/prices"}, {"body", prices.dump()}};
    const json snapshot{{"device", "desktop"}, {"status", 200}, {"html", "Prices"}};
    daemon.post("/v1/leases/results",
                {{"results", {{{"lease", job["lease"]}, {"snapshots", {snapshot}}, {"sources", {source}}}}}});
  }
  daemon.await_metric(kPasses, daemon.metric(kPasses) + 2);
  prices[250] = 12;
  shop.set("/prices", {.body = prices.dump(), .type = "application/json"});
  docs.set("/prices", {.status = 500});

  const Program driver({"node", PRERENDERD_SOURCE_DIR "/tests/interop/status_page/sites.mjs",
                        prerenderd::chromium::find_browser(""), daemon.admin_url()});
  const int status = driver.wait();
  INFO(driver.out() << driver.err());
  REQUIRE(status == 0);
  const json seen = json::parse(driver.out());
  CHECK(seen["site"] == "shop");
  CHECK(mentions(seen["overview"].get<std::string>(), "/250 10 → 12"));
  CHECK_FALSE(mentions(seen["overview"].get<std::string>(), "Probes are failing"));
  CHECK(seen["offersRender"] == false);
  CHECK(daemon.get("/v1/pages?site=docs&prefix=/2")["pages"].size() == 1);
}
