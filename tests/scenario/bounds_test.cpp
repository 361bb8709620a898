#include <fmt/format.h>

#include <list>
#include <set>

#include "storage/claims.h"
#include "support/catch.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"
#include "support/text.h"
#include "support/wait.h"
#include "support/wire.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

const std::string kText = std::string(400, 'x');

int port_of(const std::string& url) {
  return std::stoi(url.substr(url.rfind(':') + 1));
}

struct OnePage {
  OnePage() { daemon.store(origin.url("/a"), "<h1>A</h1>" + kText); }

  Wire::Answer post_results(const std::string& body) const {
    return Wire(port_of(daemon.admin_url()))
        .send(fmt::format("POST /v1/leases/results HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", body.size(),
                          body))
        .answer();
  }

  Origin origin;
  Postgres postgres;
  Daemon daemon{{origin.url(), postgres.url(), {"render.engine=none", "sitemap.follow_links=never"}}};
};

TEST_CASE_METHOD(OnePage, "unfinished bodies share one budget", "[bounds]") {
  std::list<Wire> uploads;
  const std::string unfinished =
      "POST /recache HTTP/1.1\r\nContent-Length: 1048576\r\n\r\n" + std::string(1'048'575, ' ');
  for (int i = 0; i < 150; ++i) uploads.emplace_back(port_of(daemon.serve_url())).send(unfinished);
  // Fewer than 96 of them fit.
  CHECK(eventually([&] {
    return daemon.metric(R"(http_refusals_total{listener="serve",reason="body"})") +
               daemon.metric(R"(http_refusals_total{listener="serve",reason="slow"})") >=
           54;
  }));
  CHECK(daemon.page(origin.url("/a")).status == 200);
}

TEST_CASE_METHOD(OnePage, "JSON that is too deep or has too many values is refused", "[bounds]") {
  CHECK(mentions(post_results(std::string(5'000'000, '[')).body, "nested deeper than 32"));
  std::string many = R"({"results": [)";
  for (int i = 0; i < 600'000; ++i) many += "{},";
  CHECK(post_results(many + "{}]}").status == 413);
  CHECK(post_results(json{{"results", json::array()}, {"note", "\"" + std::string(2'000'000, '[')}}.dump())
            .status == 200);
}

TEST_CASE_METHOD(OnePage, "a malformed result costs the others nothing, and half an emoji is mended",
                 "[bounds]") {
  daemon.post("/v1/refresh", {{"urls", {origin.url("/b")}}});
  const Wire::Answer answer = post_results(fmt::format(
      R"({{"results": [null, {{}}, {{"lease": 5}}, {{"lease": {}, "snapshots": [{{"device": "desktop", "status": 200,
          "html": "<h1>\ud83d|\ude00|\ud83d\ud83d\ude00|\\ud83d</h1>{}"}}]}}]}})",
      daemon.await_jobs(1)[0]["lease"].dump(), kText));
  CHECK(json::parse(answer.body)["accepted"] == 1);
  CHECK(json::parse(answer.body)["rejected"].size() == 3);
  CHECK(daemon.page(origin.url("/b")).has("<h1>\uFFFD|\uFFFD|\uFFFD\U0001F600|\\ud83d</h1>"));
}

TEST_CASE_METHOD(OnePage, "a full disk shows in /readyz and the metrics, while pages are served",
                 "[bounds]") {
  postgres.connection().script(R"(
    CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN RAISE 'could not extend file' USING ERRCODE = 'disk_full'; END $$;
    CREATE TRIGGER no_space BEFORE INSERT ON snapshots FOR EACH ROW EXECUTE FUNCTION no_space())");
  CHECK(daemon.call("GET", "/readyz").status == 200);
  daemon.post("/v1/refresh", {{"urls", {origin.url("/b")}}});
  daemon.complete(daemon.await_jobs(1)[0], "<h1>B</h1>" + kText);
  CHECK(daemon.call("GET", "/readyz").has("disk is full"));
  CHECK(eventually([&] { return daemon.metric("database_up") == 0; }));
  CHECK(daemon.page(origin.url("/a")).status == 200);
}

TEST_CASE_METHOD(OnePage, "slow reports share runs, leave connections for work, and end with their callers",
                 "[bounds]") {
  const auto blocked = [&] {
    return postgres.number(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = "
        "'Lock'");
  };
  const auto await_callers = [&](int count) {
    return eventually([&] {
      return daemon.metric(R"(admission_slots_in_use{gate="misses",traffic_class="operator"})") == count;
    });
  };
  std::list<Wire> callers;
  const auto ask = [&](const std::string& path) {
    callers.emplace_back(port_of(daemon.admin_url())).get(path, "Host: localhost\r\n");
  };
  // Only the status reads this table on a node that probes no metered origin.
  storage::Connection locker(postgres.url());
  locker.transaction([&] {
    locker.query("LOCK TABLE origin_budgets");
    for (int i = 0; i < 20; ++i) ask("/v1/status");
    REQUIRE(await_callers(20));
    CHECK(eventually([&] { return blocked() == 1; }));
    for (int i = 0; i < 60; ++i) ask(fmt::format("/v1/status?retry={}", i));
    REQUIRE(await_callers(32));
    daemon.store(origin.url("/b"), "<h1>B</h1>" + kText);
    CHECK(eventually([&] { return blocked() >= 2; }));
    CHECK(blocked() == 2);

    callers.clear();
    CHECK(eventually([&] { return blocked() == 0; }, 20s));
    for (int i = 0; i < 20; ++i) ask("/v1/status");
    REQUIRE(await_callers(20));
  });
  std::set<std::string> runs;
  for (Wire& caller : callers) runs.insert(json::parse(caller.answer().body).at("now").get<std::string>());
  CHECK(runs.size() <= 2);
}

TEST_CASE_METHOD(OnePage, "the renewal of a lease passes a locked row by", "[bounds]") {
  daemon.post("/v1/refresh", {{"urls", {origin.url("/b"), origin.url("/c")}}});
  std::vector<LeaseToken> tokens;
  for (const json& job : daemon.await_jobs(2))
    tokens.push_back(LeaseToken::parse(job["lease"].get<std::string>()).value());
  storage::Connection locker(postgres.url());
  locker.transaction([&] {
    locker.query("SELECT FROM targets WHERE id = $1 FOR UPDATE", {tokens[0].target});
    CHECK(storage::renew_leases(postgres.connection(), tokens, 1min, storage::Locked::skip).size() == 1);
  });
}

TEST_CASE("junk URLs reach the origin at a pace, and leave room for listed pages", "[bounds]") {
  Origin origin;
  origin.list({"/listed"});
  origin.set("/listed", {.body = "the shell"});
  const Postgres postgres;
  const Daemon daemon({origin.url(),
                       postgres.url(),
                       {"render.engine=none", "serve.on_miss=origin", "serve.discovered.rate_per_second=0",
                        "probe.rate_per_second=0.5"}});
  daemon.await_metric("sitemap_created_total", 1);
  int junk = 0;
  while (junk < 1000 && daemon.page(origin.url(fmt::format("/junk/{}", junk))).status == 404) ++junk;
  CHECK(junk >= 200);
  CHECK(junk < 1000);
  CHECK(std::ssize(origin.requests("/junk/")) == junk);
  CHECK(daemon.page(origin.url("/listed")).has("the shell"));
}

TEST_CASE("idle clients cannot use up a low limit on open files", "[bounds]") {
  const Origin origin;
  const Postgres postgres;
  const Scratch scratch;
  const int serve = free_port();
  const int admin = free_port();
  const Program daemon({"prlimit", "--nofile=256:256", PRERENDERD_BINARY, "run", origin.url(), "--set",
                        "render.engine=none", "--set", "state_dir=" + scratch.path().string(), "--set",
                        "database.url=" + postgres.url(), "--set",
                        fmt::format("serve.listen=127.0.0.1:{}", serve), "--set",
                        fmt::format("admin.listen=127.0.0.1:{}", admin)});
  REQUIRE(eventually([&] { return mentions(daemon.err(), "is ready"); }));
  std::list<Wire> idle;
  for (int i = 0; i < 300; ++i) idle.emplace_back(serve);
  CHECK(Wire(admin).send("GET /v1/status HTTP/1.1\r\n\r\n").answer().status == 200);
  // A connection counts as idle after a second. Those that were turned away are still open then.
  const auto idle_from = std::chrono::steady_clock::now() + 1200ms;
  REQUIRE(eventually([&] { return std::chrono::steady_clock::now() > idle_from; }));
  CHECK(Wire(serve).get("/" + origin.url("/missing.png")).answer().status == 404);
  CHECK_FALSE(mentions(daemon.err(), "cannot accept"));
}

}  // namespace
