#include "support/catch.h"
#include "support/served_site.h"
#include "support/wait.h"
#include "support/wire.h"

namespace prerenderd::test {
namespace {

using nlohmann::json;

const std::string kWaiting = R"(admission_slots_in_use{gate="misses",traffic_class="crawler"})";

// As another node would, but its notification is lost.
void change_unannounced(ServedSite& site, const std::string& assignments) {
  site.database.connection().query("WITH changed AS (UPDATE targets SET " + assignments +
                                   " RETURNING id) INSERT INTO events (site, type, target_ids) SELECT 0, "
                                   "'page.touched', array_agg(id) FROM changed");
}

TEST_CASE("requests on any node share one render, ahead of scheduled work", "[serve]") {
  ServedSite site;
  const Daemon second(site.options());
  site.daemon.post("/v1/refresh", {{"urls", {site.origin.url("/scheduled")}}});

  std::vector<std::future<std::string>> answers;
  for (int i = 0; i < 3; ++i) {
    answers.push_back(site.ask("/p"));
    answers.push_back(std::async(std::launch::async,
                                 [&] { return ServedSite::summary(second.page(site.origin.url("/p"))); }));
  }
  site.daemon.await_metric(kWaiting, 3);
  second.await_metric(kWaiting, 3);
  CHECK(site.daemon.metric(R"(admission_slots_in_use{gate="lookups",traffic_class="crawler"})") == 0);
  const json job = site.daemon.lease(1).at(0);
  REQUIRE(job["url"] == site.origin.url("/p"));
  site.daemon.complete(job, ServedSite::html("first"));
  for (auto& answer : answers) CHECK(answer.get() == "200 rendered first");
  CHECK(site.daemon.lease().size() == 1);
  CHECK(site.origin.requests().empty());

  site.store("/p", "second");
  CHECK(site.seen("/p") == "200 hit second");
  CHECK(eventually([&] { return second.page(site.origin.url("/p")).has("second"); }));
}

TEST_CASE("an outdated page falls back to its old snapshot, and a withheld one to the origin", "[serve]") {
  ServedSite site({"serve.on_miss=origin", "poll.idle=200ms"});
  site.store("/p", "first");
  REQUIRE(site.seen("/p") == "200 hit first");

  change_unannounced(site, "rendered_at = now() - interval '30 days'");
  REQUIRE(eventually([&] { return site.seen("/p") == "200 stale first"; }));
  CHECK(site.page("/p").header("cache-control") == "private, no-cache");
  site.daemon.complete(site.daemon.await_jobs(1)[0], ServedSite::html("again"));
  REQUIRE(site.seen("/p") == "200 hit again");

  const json invalidation =
      site.daemon.post("/v1/invalidations", {{"prefix", site.origin.url("/")}, {"withhold", true}});
  CHECK(site.seen("/p") == "200 origin shell");
  site.daemon.call("DELETE", "/v1/invalidations/" + invalidation["id"].dump());
  CHECK(site.seen("/p") == "200 hit again");

  change_unannounced(site, "generation = generation + 1");
  REQUIRE(eventually([&] { return site.seen("/p") == "200 stale again"; }));
  CHECK(site.page("/p").header("cache-control") == "no-store");
  change_unannounced(site, "generation = generation + 1, withheld_generation = generation + 1");
  REQUIRE(eventually([&] { return site.seen("/p") == "200 origin shell"; }));
  site.origin.set("/p", {.drop = true});
  CHECK(site.page("/p").status == 503);
  site.daemon.complete(site.daemon.await_jobs(1)[0], ServedSite::html("right"));
  CHECK(site.seen("/p") == "200 hit right");
}

TEST_CASE("a waiting request is not given a render that began before the change", "[serve]") {
  ServedSite site({"serve.wait=10m"});
  site.store("/p", "first");
  site.daemon.post("/v1/refresh", {{"urls", {site.origin.url("/p")}}});
  const json early = site.daemon.await_jobs(1)[0];
  site.daemon.post("/v1/invalidations", {{"prefix", site.origin.url("/")}});
  auto answer = site.ask("/p");
  site.daemon.await_metric(kWaiting, 1);
  site.daemon.complete(early, ServedSite::html("early"));
  site.daemon.complete(site.daemon.await_jobs(1)[0], ServedSite::html("later"));
  CHECK(answer.get() == "200 rendered later");

  // A failure ends the wait, the backoff spares later requests theirs, and so does a stop.
  answer = site.ask("/failing");
  const json failure{{"lease", site.daemon.await_jobs(1)[0]["lease"]}, {"error", "it broke"}};
  site.daemon.post("/v1/leases/results", {{"results", json::array({failure})}});
  CHECK(answer.get() == "200 origin shell");
  site.database.connection().query("UPDATE targets SET due_at = now() + interval '1 hour'");
  CHECK(site.seen("/failing") == "200 origin shell");
  answer = site.ask("/unfinished");
  site.daemon.await_metric(kWaiting, 1);
  CHECK(site.daemon.stop() == 0);
  CHECK(answer.get() == "200 origin shell");
}

TEST_CASE("a wait ends at serve.wait, or is not begun if the backlog is too long", "[serve]") {
  ServedSite site({"serve.wait=200ms"});
  const auto waits = [&] {
    return site.daemon.metric("miss_seconds_count") - static_cast<double>(site.origin.requests().size());
  };
  CHECK(site.seen("/first") == "200 origin shell");
  CHECK(waits() == 1);
  CHECK(site.seen("/second") == "200 origin shell");
  CHECK(waits() == 1);
  CHECK(site.daemon.lease().size() == 2);
}

TEST_CASE("slow misses delay neither hits, lookups nor another class", "[serve]") {
  ServedSite site({"admission.crawler.misses=1", "admission.crawler.lookups=1", "admission.timeout=50ms"});
  site.store("/stored", "stored");
  {
    Wire waiting(ServedSite::port_of(site.daemon.serve_url()));
    waiting.get("/" + site.origin.url("/cold"), "User-Agent: Googlebot\r\n");
    site.daemon.await_metric(kWaiting, 1);

    const Fetched shed = site.page("/colder");
    CHECK(shed.status == 503);
    CHECK(shed.header("retry-after") == "2");
    CHECK(site.daemon.metric(R"(admission_shed_total{gate="misses",traffic_class="crawler"})") == 1);
    CHECK(site.seen("/stored") == "200 hit stored");
    site.origin.set("/a.txt", {.body = "text", .type = "text/plain"});
    CHECK(site.page("/a.txt", {}).body == "text");
    site.daemon.post("/v1/invalidations", {{"prefix", site.origin.url("/")}});
    CHECK(site.seen("/stored") == "200 stale stored");
  }
  CHECK(eventually([&] { return site.daemon.metric(kWaiting) == 0; }, 20s));
}

TEST_CASE("a large answer of the origin holds its slot until it is read", "[serve]") {
  ServedSite site({"admission.crawler.misses=1", "admission.timeout=50ms"});
  // More than the kernel buffers for a client that does not read.
  const std::string manual(24UL << 20, 'x');
  site.origin.set("/manual.pdf", {.body = manual, .type = "application/pdf"});
  site.origin.set("/a.txt", {.body = "text", .type = "text/plain"});
  Wire slow(ServedSite::port_of(site.daemon.serve_url()));
  slow.get("/" + site.origin.url("/manual.pdf"), "User-Agent: Googlebot\r\n");
  site.daemon.await_metric(R"(serve_requests_total{result="origin"})", 1);
  CHECK(site.page("/a.txt").status == 503);
  CHECK(slow.answer().body.size() == manual.size());
  REQUIRE(eventually([&] { return site.daemon.metric(kWaiting) == 0; }));
  CHECK(site.page("/a.txt").body == "text");
}

TEST_CASE("junk URLs are bounded, and queue behind known pages", "[serve]") {
  const auto [setting, outcome] = GENERATE(table<std::string, std::string>(
      {{"serve.discovered.rate_per_second=0.0001", "rate_limited"}, {"serve.discovered.max=2", "full"}}));
  ServedSite site({"serve.on_miss=origin", setting});
  site.store("/known", "known");
  for (int i = 0; i < 10; ++i) CHECK(site.seen(fmt::format("/junk/{}", i)) == "200 origin shell");
  CHECK(site.database.number("SELECT count(*) FROM targets") == 2);
  CHECK(site.daemon.metric("discovered_total{outcome=\"" + outcome + "\"}") == 9);

  site.daemon.post("/v1/invalidations", {{"prefix", site.origin.url("/")}});
  CHECK(site.seen("/known") == "200 stale known");
  CHECK(site.daemon.lease(1).at(0)["url"] == site.origin.url("/known"));
}

TEST_CASE("memory follows a change that began before the page was read, and ended after", "[serve]") {
  ServedSite site;
  site.store("/page", "page");
  site.database.connection().transaction([&] {
    change_unannounced(site, "rendered_at = now() - interval '30 days'");
    CHECK(site.seen("/page") == "200 hit page");
  });
  CHECK(eventually([&] { return site.seen("/page") == "200 stale page"; }));
}

TEST_CASE("memory is bounded, and answers while the database does not", "[serve]") {
  ServedSite site({"serve.memory=3KiB", "database.serve_connections=2"});
  for (int i = 0; i < 6; ++i) {
    site.store(fmt::format("/{}", i), "page");
    CHECK(site.seen(fmt::format("/{}", i)) == "200 hit page");
  }
  CHECK(site.daemon.metric("memory_cache_bytes") <= 3072);
  // Once a later poll has begun, the last change has come round through the events too.
  const std::string polls = R"(polls_total{role="serve"})";
  site.daemon.await_metric(polls, site.daemon.metric(polls) + 2);
  REQUIRE(site.seen("/5") == "200 hit page");

  storage::Connection& db = site.database.connection();
  db.transaction([&] {
    db.query("LOCK snapshots");
    CHECK(site.seen("/0") == "200 origin shell");
    CHECK(site.seen("/5") == "200 hit page");
  });

  Postgres beside(Postgres::Schema::none);
  beside.connection().query("ALTER DATABASE " + site.database.name() + " ALLOW_CONNECTIONS false");
  beside.connection().query(
      "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = $1",
      {site.database.name()});
  CHECK(site.seen("/1") == "200 origin shell");
  CHECK(site.seen("/5") == "200 hit page");
  beside.connection().query("ALTER DATABASE " + site.database.name() + " ALLOW_CONNECTIONS true");
  CHECK(eventually([&] { return site.seen("/1") == "200 hit page"; }));
}

}  // namespace
}  // namespace prerenderd::test
