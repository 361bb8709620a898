#include "daemon/render/chromium/process.h"
#include "support/catch.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/text.h"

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
  const json due_before = daemon.target(shop.page(1))["next_render_at"];
  REQUIRE(daemon.status()["targets"]["rendered"] == 2);

  const std::string script = PRERENDERD_SOURCE_DIR "/tests/interop/status_page/drive.mjs";
  const Program driver(
      {"node", script, prerenderd::chromium::find_browser(""), daemon.admin_url(), "t", "/p/1"});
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
  const std::string target = seen["target"];
  CHECK(mentions(target, "crawlers get it as a hit"));
  CHECK(mentions(target, shop.origin().url("/api/products/1")));
  CHECK(mentions(target, "price 10 → "));
  CHECK(mentions(target, "<h1>Kettle</h1>" + markup));
  CHECK(daemon.target(shop.page(1))["next_render_at"] < due_before);
}
