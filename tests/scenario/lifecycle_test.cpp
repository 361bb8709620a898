#include <csignal>
#include <sstream>

#include "daemon/host/private_cluster.h"
#include "support/catch.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/text.h"
#include "support/wait.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

pid_t postmaster_of(const Daemon& daemon) {
  return std::stoi(read_file(daemon.state_dir() + "/postgres/data/postmaster.pid"));
}

}  // namespace

TEST_CASE("the whole loop: sitemap, render, serve, change, render again, kill -9", "[lifecycle]") {
  Shop shop(3);
  Daemon daemon({.site = shop.origin().url(), .settings = {"probe.interval=300ms"}, .config = shop.rule()});
  daemon.await_metric(kStored, 3);
  const Fetched first = daemon.page(shop.page(2));
  CHECK(first.header("x-prerenderd-cache") == "hit");
  CHECK(first.has("Kettle 2 costs 10"));
  CHECK(!first.has("<script"));
  CHECK(eventually([&] { return daemon.target(shop.page(2))["verified"] == true; }));

  shop.set(2, "price", 12);
  daemon.await_metric(kStored, 4);
  CHECK(daemon.metric(kRenderedSame) == 0);
  CHECK(daemon.metric("detection_to_snapshot_seconds_count") == 1);
  CHECK(daemon.page(shop.page(2)).has("Kettle 2 costs 12"));

  shop.set(4, "price", 40);
  const Fetched unlisted = daemon.page(shop.page(4));
  CHECK(unlisted.header("x-prerenderd-cache") == "rendered");
  CHECK(unlisted.has("costs 40"));

  const auto renders = [&] {
    return std::ranges::count_if(shop.origin().requests("/p/"), [](const Origin::Request& request) {
      return http::header(request.headers, "user-agent").find("Chrome") != std::string_view::npos;
    });
  };
  const auto before = renders();
  daemon.kill();
  daemon.start();
  daemon.await_metric(kPasses, 2);
  const Fetched after = daemon.page(shop.page(2));
  CHECK(after.header("x-prerenderd-cache") == "hit");
  CHECK(after.has("Kettle 2 costs 12"));
  CHECK(renders() == before);

  // A render in flight at SIGTERM is finished and stored.
  shop.origin().set("/slow", {.body = "<h1>Worth the wait</h1>", .delay = 700ms});
  daemon.post("/v1/refresh", {{"urls", {shop.origin().url("/slow")}}});
  REQUIRE(eventually([&] { return !shop.origin().requests("/slow").empty(); }));
  CHECK(daemon.stop() == 0);
  CHECK(processes_naming(daemon.state_dir()).empty());
  daemon.start();
  CHECK(daemon.page(shop.origin().url("/slow")).header("x-prerenderd-cache") == "hit");
}

TEST_CASE("the private cluster is supervised, and taken back after any kind of death", "[lifecycle]") {
  const Origin origin;
  Daemon daemon({.site = origin.url(), .settings = {"render.engine=none"}});
  daemon.store(origin.url("/a"), "kept");

  const Program second({PRERENDERD_BINARY, "run", origin.url(), "--set", "state_dir=" + daemon.state_dir()});
  CHECK(second.wait() == 1);
  CHECK(mentions(second.err(), "is in use by another prerenderd"));
  CHECK(mentions(read_file(daemon.state_dir() + "/postgres/data/postmaster.pid"),
                 "/postgres\n\n"));  // no TCP address

  const pid_t first = postmaster_of(daemon);
  kill(first, SIGKILL);
  CHECK(eventually([&] {
    return mentions(daemon.log(), "starting it again") && daemon.call("GET", "/v1/status").status == 200;
  }));

  kill(postmaster_of(daemon), SIGKILL);
  daemon.kill();
  daemon.start();
  CHECK(daemon.page(origin.url("/a")).body == "kept");

  daemon.kill();
  PrivateCluster survivor(daemon.state_dir(), "");
  survivor.start();
  daemon.start();
  CHECK(!survivor.running());
  CHECK(daemon.page(origin.url("/a")).body == "kept");
}

TEST_CASE("a render that outlasts stop_timeout is cut short and offered again", "[lifecycle]") {
  Origin origin;
  Postgres postgres;
  Daemon daemon({origin.url(), postgres.url(), {"stop_timeout=200ms", "render.timeout=5m"}});
  daemon.post("/v1/refresh", {{"urls", {origin.url("/hang")}}});
  REQUIRE(eventually([&] { return !origin.requests("/hang").empty(); }));
  CHECK(daemon.stop() == 0);
  CHECK(processes_naming(daemon.state_dir()).empty());
  CHECK(postgres.number("SELECT count(*) FROM targets WHERE due_at <= now() AND attempts = 0") == 1);
}

TEST_CASE("bad settings and a newer schema stop start-up", "[lifecycle]") {
  const Scratch scratch;
  const std::string file = scratch.write("bad.toml", "[site]\norigins = 3\n[serve]\nwiat = '1s'\n");
  for (const char* command : {"check-config", "run"}) {
    const Program program({PRERENDERD_BINARY, command, "--config", file});
    CHECK(program.wait() == 2);
    CHECK(mentions(program.err(), "bad.toml:2: site.origins"));
    CHECK(mentions(program.err(), "bad.toml:4: serve.wiat: unknown key; did you mean serve.wait?"));
  }
  Postgres postgres;
  postgres.connection().query("INSERT INTO migrations VALUES (9999)");
  const Program program({PRERENDERD_BINARY, "run", "http://127.0.0.1:1", "--set",
                         "database.url=" + postgres.url(), "--set", "state_dir=" + scratch.path().string()});
  CHECK(program.wait() == 1);
  CHECK(mentions(program.err(), "upgrade prerenderd"));
}

TEST_CASE("JSON logs hold one event a line and no secret, and a reload applies only a good file",
          "[lifecycle]") {
  const Origin origin;
  Postgres postgres;
  Daemon daemon({origin.url(),
                 postgres.url() + " password=hunter2",
                 {"render.engine=none", "log.format=json", "log.level=debug", "admin.token=hunter2",
                  "site.secret=hunter2"}});
  daemon.post("/v1/refresh", {{"urls", {origin.url("/a")}}});
  daemon.post("/v1/leases/results",
              {{"results", {{{"lease", daemon.await_jobs(1)[0]["lease"]}, {"error", "a \"b\"\nforged"}}}}});

  daemon.reload("[[routes]]\npath = '^/private/'\nexclude = true");
  const auto refresh_private = [&] {
    return daemon.call("POST", "/v1/refresh", {{"urls", {origin.url("/private/1")}}}).status;
  };
  CHECK(refresh_private() == 400);
  daemon.reload("[[routes]]\npth = '^/other/'");
  CHECK(refresh_private() == 400);
  CHECK(!daemon.call("GET", "/v1/status").has("hunter2"));

  CHECK(daemon.stop() == 0);
  CHECK(mentions(daemon.log(), "the old settings stay"));
  CHECK(mentions(daemon.log(), R"(a \"b\" forged)"));
  CHECK(!mentions(daemon.log(), "hunter2"));
  std::istringstream lines(daemon.log());
  for (std::string line; std::getline(lines, line);) CHECK(json::parse(line).contains("message"));
}

TEST_CASE("the admin API wants its token, or else a caller that is no other site's page", "[lifecycle]") {
  const Origin origin;
  Postgres postgres;
  const bool with_token = GENERATE(true, false);
  const Daemon daemon(
      {origin.url(), postgres.url(), {"roles=[]", with_token ? "admin.token=t" : "log.level=info"}});
  const auto pause = [&](const http::Headers& headers) {
    return fetch("POST", daemon.admin_url() + "/v1/pause", headers, "{}").status;
  };
  const std::pair<std::string, std::string> as_json{"content-type", "application/json"};
  for (const char* open : {"/metrics", "/healthz", "/readyz"})
    CHECK(fetch("GET", daemon.admin_url() + open).status == 200);
  if (with_token) {
    CHECK(pause({as_json}) == 401);
    const std::string large = "{}" + std::string(1200 << 10, ' ');
    CHECK(fetch("POST", daemon.admin_url() + "/v1/pause", {as_json}, large).status == 413);
    CHECK(fetch("POST", daemon.admin_url() + "/v1/resume", {as_json, {"authorization", "Bearer t"}}, large)
              .status == 200);
    CHECK(pause({as_json, {"authorization", "Bearer tt"}}) == 401);
  } else {
    CHECK(pause({as_json, {"origin", "https://other.example"}}) == 403);
    CHECK(pause({as_json, {"host", "rebound.example"}}) == 403);
    CHECK(pause({{"content-type", "text/plain"}}) == 415);
  }
  CHECK(daemon.get("/v1/status")["paused"] == false);

  CHECK(daemon.call("POST", "/v1/refresh", {{"urls", {origin.url("/a"), "https://other.example/"}}}).status ==
        400);
  CHECK(daemon.target(origin.url("/a")).is_null());
  CHECK(daemon.call("POST", "/v1/leases", {{"limit", "many"}}).status == 400);
  CHECK(daemon.call("POST", "/v1/refresh", json::array()).status == 400);
  CHECK(daemon.call("GET", "/v1/refresh").status == 405);
  CHECK(daemon.call("POST", "/v1/sitemaps/walk", json::object()).status == 202);
}

TEST_CASE("a result that the database will not take fails alone", "[lifecycle]") {
  const Origin origin;
  Postgres postgres;
  postgres.connection().query("ALTER TABLE snapshots ADD CHECK (html_bytes <> 3)");
  const Daemon daemon({origin.url(), postgres.url(), {"render.engine=none"}});
  daemon.post("/v1/refresh", {{"urls", {origin.url("/bad"), origin.url("/good")}}});
  json results;
  for (const json& job : daemon.await_jobs(2)) {
    const std::string html = job["url"] == origin.url("/bad") ? "bad" : "good";
    results.push_back(
        {{"lease", job["lease"]}, {"snapshots", {{{"device", "desktop"}, {"status", 200}, {"html", html}}}}});
  }
  daemon.post("/v1/leases/results", {{"results", results}});
  CHECK(daemon.page(origin.url("/good")).body == "good");
  CHECK(mentions(daemon.target(origin.url("/bad"))["last_failure"].dump(), "it could not be stored"));
}
