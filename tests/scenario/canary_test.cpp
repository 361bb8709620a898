#include "support/swept_site.h"
#include "support/text.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

TEST_CASE("a canary triggers inline, and after a trip a page is probed before it is served",
          "[sweep][canary]") {
  SweptSite site(120, {"probe.interval=1h", "probe.canary.count=50", "probe.trigger.rate_per_second=1e-7",
                       "probe.timeout=5m", "probe.concurrency=1", "stop_timeout=200ms"});
  site.restart();
  // The pass after the trip goes by id and will hang here, which leaves the sources behind it in doubt.
  const auto by_id = site.postgres.connection().query("SELECT url FROM sources ORDER BY id");
  site.hang_source(50);
  const int changed = Shop::product_of(by_id[100].text(0));
  const int same = Shop::product_of(by_id[101].text(0));
  site.raise_prices(120);
  site.shop.set(same, "price", 10);
  CHECK(site.cache(changed) == "hit");

  site.daemon.reload("[probe.canary]\ninterval = '500ms'\n" + site.shop.rule());
  site.daemon.await_metric("canary_trips_total", 1);
  CHECK(site.daemon.metric(kTriggered) == 50);
  CHECK(site.cache(changed) == "origin");
  CHECK(site.cache(same) == "hit");
  CHECK(site.daemon.get("/v1/status")["pass"]["rules_in_doubt"] == json{"product"});
}

TEST_CASE("a canary's trip starts a pass over its rule at once", "[sweep][canary]") {
  SweptSite site(80, {"probe.interval=1h", "probe.canary.count=50"});
  site.restart();
  site.raise_prices(80);
  site.daemon.reload("[probe.canary]\ninterval = '200ms'\n" + site.shop.rule());
  site.daemon.await_metric(kTriggered, 80);
  CHECK(eventually([&] { return site.daemon.get("/v1/status")["pass"]["rules_in_doubt"].empty(); }));
  CHECK(site.daemon.metric("canary_trips_total") == 1);
}

TEST_CASE("a canary's sample that a stop cuts short still trips", "[sweep][canary]") {
  SweptSite site(100, {"probe.interval=1h", "probe.canary.count=100", "probe.timeout=5m",
                       "probe.concurrency=1", "stop_timeout=200ms"});
  site.restart();
  site.hang_source(60);
  site.raise_prices(100);
  site.daemon.reload("[probe.canary]\ninterval = '200ms'\n" + site.shop.rule());
  site.daemon.await_metric(kChanged, 60);
  REQUIRE(site.daemon.stop() == 0);
  CHECK(site.postgres.number("SELECT count(*) FROM canaries WHERE tripped") == 1);
}

TEST_CASE("a canary's repeat counts the changes of a sample that an error cut short", "[sweep][canary]") {
  SweptSite site(50, {"probe.interval=1h", "probe.canary.count=50", "probe.canary.threshold=0.9",
                      "probe.rate_per_second=100", "poll.idle=200ms"});
  site.restart();
  // A reservation of the side share covers two probes at this rate.
  site.postgres.connection().script(R"(
    CREATE SEQUENCE reservations;
    CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN PERFORM 1 / (nextval(''reservations'') - 10); RETURN NEW; END';
    CREATE TRIGGER fail_once BEFORE INSERT ON origin_shares FOR EACH ROW WHEN (NEW.share = 1)
      EXECUTE FUNCTION fail_once())");
  site.raise_prices(50);
  site.daemon.reload("[probe.canary]\ninterval = '200ms'\n" + site.shop.rule());
  site.daemon.await_metric("canary_trips_total", 1);
  CHECK(mentions(site.daemon.log(), "canary: ERROR:  division by zero"));
}
