#include <fmt/format.h>

#include <future>

#include "support/catch.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/wait.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

constexpr const char* kLeadsProbe = R"(leader{role="probe"})";

}  // namespace

TEST_CASE("one node sweeps at a time, and another takes over after a crash", "[cluster]") {
  Shop shop(2);
  Postgres postgres;
  const DaemonOptions options{
      shop.origin().url(), postgres.url(), {"roles=ingest,probe", "probe.interval=200ms"}, shop.rule()};
  Daemon first(options);
  const Daemon second(options);
  first.await_metric(kPasses, 2);
  CHECK(second.metric(kLeadsProbe) + second.metric(kPasses) == 0);
  CHECK(second.get("/v1/status")["nodes"].size() == 2);
  first.kill();
  CHECK(postgres.number("SELECT count(*) FROM singletons WHERE expires_at > now() + interval '7 seconds'") ==
        0);
  shop.set(1, "price", 12);
  second.await_metric(kTriggered, 1);
}

TEST_CASE("a notification wakes another node's long poll, and pause holds for the cluster", "[cluster]") {
  const Origin origin;
  Postgres postgres;
  // With polls a minute apart, only a notification can be in time.
  const DaemonOptions options{origin.url(), postgres.url(), {"roles=[]", "poll.fast=1m", "poll.idle=1m"}};
  const Daemon first(options);
  const Daemon second(options);
  second.await_metric("notifications_working", 1);
  auto waiting = std::async(std::launch::async, [&] { return second.lease(1, 50'000); });
  second.await_metric(R"(admission_slots_in_use{gate="misses",traffic_class="worker"})", 1);
  first.post("/v1/refresh", {{"urls", {origin.url("/a")}}});
  REQUIRE(waiting.wait_for(40s) == std::future_status::ready);
  const json job = waiting.get().at(0);

  const json renewal = first.post("/v1/leases/renew", {{"leases", {job["lease"], "nonsense"}}});
  CHECK(renewal["renewed"].at(0)["expires_at"] > job["expires_at"]);
  CHECK(renewal["rejected"].at(0)["lease"] == "nonsense");
  CHECK(first.complete(job, "a")["accepted"] == 1);
  CHECK(second.complete(job, "a")["rejected"].size() == 1);

  first.post("/v1/pause");
  first.post("/v1/refresh", {{"urls", {origin.url("/a")}}});
  CHECK(second.lease().empty());
  first.post("/v1/resume");
  CHECK(second.lease().size() == 1);
}

TEST_CASE("idle roles back off to poll.idle", "[cluster]") {
  Origin origin;
  origin.list({});
  Postgres postgres;
  const Daemon daemon(
      {origin.url(), postgres.url(), {"poll.fast=10ms", "poll.idle=160ms", "log.level=debug"}});
  for (const std::string role : {"ingest", "probe", "trigger", "render", "serve"}) {
    daemon.await_metric("poll_interval_seconds{role=\"" + role + "\"}", 0.16);
  }
  CHECK(eventually([&] { return daemon.log().find("render now polls every 80 ms") != std::string::npos; }));
}

TEST_CASE("another renderer is asked in the Prerender protocol, and its outage slows rendering",
          "[cluster]") {
  Shop shop(40);
  Origin renderer;
  Postgres postgres;
  renderer.otherwise([](const Origin::Request&) { return Origin::Reply{.status = 503}; });
  const Daemon daemon(
      {shop.origin().url(),
       postgres.url(),
       {"render.engine=http", "render.url=" + renderer.url(), "render.token=t", "render.concurrency=1",
        "sitemap.new_targets.window=1ms", "render.devices=desktop,mobile"}});
  REQUIRE(eventually([&] { return daemon.log().find("rendering slows down") != std::string::npos; }));
  CHECK(daemon.metric(R"(renders_total{outcome="failed"})") < 30);

  renderer.otherwise([](const Origin::Request& request) {
    const bool mobile = http::header(request.headers, "user-agent").find("Mobile") != std::string::npos;
    return Origin::Reply{http::header(request.headers, "x-prerender-token") == "t" ? 200 : 403,
                         (mobile ? "small " : "wide ") + request.target};
  });
  daemon.await_metric(kStored, 40);
  CHECK(daemon.page(shop.page(7)).body == "wide /" + shop.page(7));
  CHECK(daemon.page(shop.page(7), {{"user-agent", "Android Mobile Googlebot"}}).body ==
        "small /" + shop.page(7));
}

TEST_CASE("pages that always fail do not hold up the others, and excluded ones are set aside", "[cluster]") {
  Origin origin;
  std::vector<std::string> paths{"/private"};
  for (int page = 0; page < 40; ++page)
    paths.push_back(fmt::format("/{}/{}", page < 10 ? "members" : "open", page));
  origin.list(paths);
  Postgres postgres;
  Daemon daemon({origin.url(),
                 postgres.url(),
                 {"render.engine=none", "render.warm_rate=0", "sitemap.new_targets.window=0s",
                  "render.interval=3650d"}});
  daemon.await_metric("sitemap_created_total", 41);
  const auto refresh = [&](std::size_t from, std::size_t to) {
    for (; from < to; ++from) daemon.post("/v1/refresh", {{"urls", {origin.url(paths[from])}}});
  };
  refresh(1, 11);
  for (const auto& job : daemon.await_jobs(10)) daemon.complete(job, "Members only", 403);
  REQUIRE(eventually([&] { return daemon.log().find("rendering slows down") != std::string::npos; }));
  const auto trial = daemon.await_jobs(1)[0];
  CHECK(trial["url"].get<std::string>().find("members") == std::string::npos);
  daemon.complete(trial, "Open");
  CHECK(eventually([&] { return daemon.log().find("the origin answers again") != std::string::npos; }));

  refresh(0, 1);
  daemon.reload("[[routes]]\npath = '^/(private|members)'\nexclude = true");
  REQUIRE(eventually(
      [&] { return daemon.call("GET", "/v1/targets?url=" + origin.url("/private")).has("excludes"); }));
  daemon.await_metric("sitemap_unlisted_total", 11);
  for (const auto& job : daemon.lease())
    CHECK(job["url"].get<std::string>().find("/open/") != std::string::npos);
  CHECK(postgres.number(
            "SELECT count(*) FROM targets WHERE url LIKE '%private' AND (due_at < now() OR attempts > 0)") ==
        0);
}
