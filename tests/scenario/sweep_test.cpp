#include "storage/backlog.h"
#include "support/swept_site.h"
#include "support/text.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

double seconds_since(Instant start) {
  return Seconds(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

TEST_CASE("no change is lost to a full queue or to kill -9 in mid-drain", "[sweep]") {
  constexpr int kRate = 25;
  SweptSite site(100,
                 {"probe.trigger.max_pending=10", "probe.trigger.rate_per_second=" + std::to_string(kRate)});
  auto began = std::chrono::steady_clock::now();
  const auto within_rate = [&] { return site.daemon.metric(kTriggered) <= 2 + kRate * seconds_since(began); };
  site.raise_prices(80);
  site.daemon.await_metric(kChanged, 80);
  CHECK(site.daemon.metric(R"(triggers_deferred_total{reason="queue_full"})") > 0);
  site.daemon.await_metric(kTriggered, 5);
  CHECK(within_rate());
  site.daemon.kill();
  REQUIRE(site.postgres.number("SELECT count(backlog_rank) FROM targets") > 0);

  // With no more probes, all that follows comes from the database.
  site.daemon.options().settings.emplace_back("probe.interval=0s");
  began = std::chrono::steady_clock::now();
  site.daemon.start();
  CHECK(site.cache(1) == "origin");
  CHECK(site.cache(100) == "hit");
  std::multiset<int> rendered;
  REQUIRE(eventually([&] {
    for (const int product : site.shop.render_due(site.daemon)) rendered.insert(product);
    CHECK(within_rate());
    return rendered.size() >= 80;
  }));
  for (int product = 1; product <= 100; ++product) {
    CHECK(rendered.count(product) == (product <= 80 ? 1 : 0));
    const Fetched page = site.daemon.page(site.shop.page(product));
    CHECK((page.header("x-prerenderd-cache") == "hit" && page.body == site.shop.text(product)));
  }
}

TEST_CASE("passes go on while triggers wait, and a stop abandons them to the backlog", "[sweep]") {
  SweptSite site(10, {"probe.trigger.rate_per_second=1e-300"});
  site.restart();
  site.raise_prices(10);
  site.daemon.await_metric(kChanged, 10);
  site.await_passes(3);
  CHECK(site.daemon.metric(kChanged) == 10);
  CHECK(site.daemon.metric(kTriggered) == 1);
  CHECK(site.daemon.metric("trigger_queue_depth") == 9);
  for (int product = 1; product <= 10; ++product)
    CHECK(site.daemon.target(site.shop.page(product))["outdated"] == true);
  CHECK(http::header(site.shop.origin().requests("/api/").back().headers, "if-none-match").starts_with('"'));
  CHECK(site.daemon.stop() == 0);
  CHECK(site.postgres.number("SELECT count(backlog_rank) FROM targets") == 9);
}

TEST_CASE("a spent budget and a failed trigger both wait for another turn", "[sweep]") {
  SweptSite site(10, {"probe.trigger.max_per_pass=3", "poll.idle=200ms"});
  site.postgres.connection().script("ALTER TABLE targets ADD CONSTRAINT broken CHECK (priority = 0)");
  site.raise_prices(10);
  site.daemon.await_metric(R"(triggers_total{outcome="failed"})", 4);
  site.daemon.await_metric(R"(triggers_deferred_total{reason="budget"})", 1);
  const double passes = site.daemon.metric(kPasses);
  site.postgres.connection().script("ALTER TABLE targets DROP CONSTRAINT broken");
  site.daemon.await_metric(kTriggered, 10);
  CHECK(site.daemon.metric(kPasses) - passes >= 2);
  CHECK(site.render(10).size() == 10);
}

TEST_CASE("probes around an outside render tie it, and catch a value that came and went", "[sweep]") {
  SweptSite site(1, {"probe.interval=1h"});
  const auto state = [&](const char* field) { return site.daemon.target(site.shop.page(1))[field] == true; };
  CHECK(eventually([&] { return state("verified"); }));

  site.shop.set(1, "price", 11);
  site.daemon.post("/v1/refresh", {{"urls", {site.shop.page(1)}}});
  const json job = site.daemon.await_jobs(1)[0];
  site.shop.set(1, "price", 10);
  site.daemon.complete(job, "costs 11");
  site.render(1);
  CHECK(site.daemon.page(site.shop.page(1)).body == site.shop.text(1));
  CHECK(eventually([&] { return state("verified") && !state("outdated"); }));
}

TEST_CASE("failed probes, edited rules and dry runs trigger nothing; a 410 does", "[sweep]") {
  SweptSite site(3, {});
  site.shop.fail_with(500);
  site.daemon.await_metric(kProbesFailed, 3);
  site.shop.fail_with(0);

  std::string rule = site.shop.rule("statuses = { 410 = 'sold out' }\n");
  rule.replace(rule.find("{ price"), 1, "{ stock = '/stock',");
  site.daemon.reload(rule);
  site.daemon.await_metric(R"(probes_total{outcome="rebaselined"})", 3);
  CHECK(site.daemon.target(site.shop.page(1))["verified"] == false);

  site.daemon.reload("[probe]\ndry_run = true\n" + rule);
  site.shop.origin().set("/api/products/2", {.status = 410});
  site.daemon.await_metric(kChanged, 2);
  CHECK(site.daemon.lease().empty());
  CHECK(site.cache(2) == "hit");

  site.daemon.reload(rule);
  CHECK(site.render(1) == std::multiset{2});
}

TEST_CASE("a rule that cannot read its source is named once, and an outage blames no rule", "[sweep]") {
  SweptSite site(3, {});
  const auto warnings = [&] { return times_mentioned(site.daemon.log(), "the rule product cannot read"); };
  site.shop.fail_with(500);
  site.daemon.await_metric(kProbesFailed, 3);
  CHECK(warnings() == 0);
  site.shop.fail_with(403);
  REQUIRE(eventually([&] { return warnings() > 0; }));
  site.daemon.await_metric(kProbesFailed, site.daemon.metric(kProbesFailed) + 6);
  REQUIRE(site.daemon.stop() == 0);
  CHECK(warnings() == 1);
}

TEST_CASE("jsonld and text rules read the page itself, and a POST rule sends its body", "[sweep]") {
  Origin origin;
  Postgres postgres;
  const auto publish = [&](const std::string& price, const std::string& banner) {
    origin.set("/ld", {.body = R"(<script type="application/ld+json">{"@graph": [{"offers": {"price": )" +
                               price + "}}]}</script>" + banner});
    origin.set("/text", {.body = "<header>" + banner + "</header><main>" + price + "</main>"});
    origin.on("/graphql", [=](const Origin::Request& request) {
      const bool right = request.body == R"({"id": "7"})" && http::header(request.headers, "x-key") == "k";
      return Origin::Reply{right ? 200 : 400, R"({"banner": ")" + banner + R"(", "price": )" + price + "}",
                           "application/json"};
    });
  };
  publish("1", "Hello");
  origin.list({"/ld", "/text", "/post/7"});
  const Daemon daemon({origin.url(),
                       postgres.url(),
                       {"render.engine=none", "probe.interval=100ms", "probe.rate_per_second=500"},
                       R"(probe.rules = [
    { name = "a", path = '^/ld', source = "jsonld" },
    { name = "b", path = '^/text', source = "text", xpath = "//main" },
    { name = "c", path = '^/post/(\d+)', method = "POST", body = '{"id": "$1"}', headers = { X-Key = "k" }, fields = { price = "/price" }, url = ")" +
                           origin.url("/graphql") + "\" }]"});
  daemon.await_metric(kSeeded, 3);
  publish("1", "Sale");
  daemon.await_metric(kPasses, daemon.metric(kPasses) + 2);
  CHECK(daemon.metric(kChanged) == 0);
  publish("2", "Sale");
  daemon.await_metric(kTriggered, 3);
  CHECK(daemon.metric(kProbesFailed) == 0);
}

TEST_CASE("a pass keeps to its share, past a slow answer, and resumes after a restart", "[sweep]") {
  Shop shop(60);
  Postgres postgres;
  shop.origin().set("/api/products/1", {.body = "{}", .delay = 5min});
  const auto began = std::chrono::steady_clock::now();
  Daemon daemon(sweep_options(
      shop, postgres,
      {"probe.interval=1h", "probe.rate_per_second=25", "probe.timeout=5m", "stop_timeout=200ms"}));
  daemon.await_metric(kSeeded, 30);
  CHECK(static_cast<double>(shop.origin().requests().size()) <= 2 + 20 * seconds_since(began));
  CHECK(daemon.stop() == 0);

  shop.origin().set("/api/products/1", {.body = R"({"price": 1})"});
  daemon.start();
  daemon.await_metric(kPasses, 1);
  CHECK(postgres.number("SELECT count(fields) FROM sources") == 60);
  CHECK(shop.origin().requests("/api/").size() <= 60 + 4);
}

TEST_CASE("Retry-After stops probes for as long as it says", "[sweep]") {
  SweptSite site(5, {"probe.concurrency=1"});
  site.restart();
  site.shop.fail_with(429, {{"retry-after", "2"}});
  site.daemon.await_metric("probe_pushbacks_total", 1);
  const std::size_t before = site.shop.origin().requests("/api/").size();
  site.shop.fail_with(0);
  site.await_passes(2);
  const auto requests = site.shop.origin().requests("/api/");
  CHECK(requests.at(before).at - requests.at(before - 1).at >= 2s);
}

TEST_CASE("hints that a stop cuts short are followed after it, each once", "[sweep]") {
  SweptSite site(10, {"probe.interval=1h", "probe.timeout=5m", "probe.concurrency=1", "stop_timeout=200ms"});
  site.daemon.await_metric(kPasses, 1);
  REQUIRE(site.daemon.stop() == 0);
  site.raise_prices(10);
  const std::string slow = site.hang_source(0);
  const std::size_t asked = site.shop.origin().requests(slow).size();
  storage::Connection& db = site.postgres.connection();
  storage::hint_targets(db, db.query("SELECT id FROM targets").ids<TargetId>());
  site.daemon.start();
  REQUIRE(eventually([&] { return site.shop.origin().requests(slow).size() > asked; }));
  REQUIRE(site.daemon.stop() == 0);

  site.shop.origin().set(slow, {.body = R"({"price": 20})"});
  site.daemon.start();
  CHECK(eventually(
      [&] { return site.postgres.number("SELECT count(*) FROM sources WHERE version = 1") == 10; }));
  site.daemon.await_metric(R"(poll_interval_seconds{role="probe"})", 0.4);
  CHECK(site.daemon.metric(R"(probes_total{outcome="unchanged"})") == 0);
}

TEST_CASE("an invalidation renders its pages through the queue, and can be undone", "[sweep]") {
  SweptSite site(12, {"probe.interval=1h"});
  site.daemon.post("/v1/invalidations", {{"prefix", site.shop.page(1)}});
  CHECK(site.render(4) == std::multiset{1, 10, 11, 12});
  CHECK(site.daemon.metric(kTriggered) == 4);
  CHECK(site.cache(10) == "hit");

  site.daemon.post("/v1/pause");
  const json made = site.daemon.post("/v1/invalidations", {{"prefix", "/p/"}});
  CHECK(site.cache(2) == "stale");
  CHECK(site.daemon.call("DELETE", "/v1/invalidations/" + made["id"].dump()).status == 200);
  CHECK(site.cache(2) == "hit");
}

TEST_CASE("when the rate cannot cover every source, requested pages are probed more often", "[sweep]") {
  // A pass must be long beside the second that an idle lane waits.
  Shop shop(200);
  Postgres postgres;
  const Daemon daemon(sweep_options(shop, postgres, {"probe.interval=50ms", "probe.rate_per_second=62.5"}));
  daemon.await_metric(kSeeded, 200);
  postgres.connection().query("UPDATE targets SET demand = 100000, asked_at = now() WHERE url = $1",
                              {shop.page(200)});
  const auto probes = [&](const std::string& product) {
    return shop.origin().requests("/api/products/" + product).size();
  };
  daemon.await_metric(kPasses, daemon.metric(kPasses) + 1);
  const std::size_t quiet = probes("199");
  const std::size_t requested = probes("200");
  REQUIRE(eventually([&] { return probes("199") >= quiet + 3; }));
  CHECK(probes("200") >= requested + 6);
}
