// PostgreSQL or the browser fails at an unlucky moment.
#include <fmt/format.h>

#include <csignal>

#include "daemon/render/chromium/process.h"
#include "storage/passes.h"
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

// Suspends the other backends of a database, so that its clients get neither an answer nor an error.
class Freeze {
 public:
  explicit Freeze(Postgres& postgres)
      : backends_(postgres.connection()
                      .query("SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
                             "AND backend_type = 'client backend' AND pid <> pg_backend_pid()")
                      .ids<pid_t>()) {
    for (const pid_t backend : backends_) kill(backend, SIGSTOP);
  }
  Freeze(const Freeze&) = delete;
  ~Freeze() {
    for (const pid_t backend : backends_) kill(backend, SIGCONT);
  }

 private:
  std::vector<pid_t> backends_;
};

}  // namespace

TEST_CASE("a frozen database hangs neither crawlers nor the stop, and shows as down", "[outage]") {
  Shop shop(1);
  Postgres postgres;
  Daemon daemon({shop.origin().url(),
                 postgres.url(),
                 {"roles=serve", "render.engine=none", "stop_timeout=0s", "database.serve_connections=1"},
                 shop.rule()});
  daemon.store(shop.page(1), "kept");
  const std::string polls = R"(polls_total{role="serve"})";
  daemon.await_metric(polls, daemon.metric(polls) + 2);
  REQUIRE(daemon.page(shop.page(1)).body == "kept");
  // After a trip the page needs a check, which cannot succeed.
  shop.fail_with(500);
  storage::read_canary(postgres.connection(), "product");
  storage::note_canary(postgres.connection(), "product", true);
  REQUIRE(eventually([&] { return daemon.page(shop.page(1)).header("x-prerenderd-cache") == "stale"; }));
  {
    const Freeze frozen(postgres);
    const Fetched unchecked = daemon.page(shop.page(1));
    CHECK(unchecked.body == "kept");
    CHECK(unchecked.header("x-prerenderd-cache") == "stale");
    CHECK(eventually([&] { return daemon.call("GET", "/readyz").status == 503; }));
    CHECK(daemon.metric("database_up") == 0);
    CHECK(daemon.stop() == 1);
    CHECK(mentions(daemon.log(), "some work would not end"));
  }
  daemon.start();
  CHECK(daemon.page(shop.page(1)).body == "kept");
}

TEST_CASE("a good result outlasts connections that are lost while it is stored", "[outage]") {
  const Origin origin;
  Postgres postgres;
  // Twice in the batch, and once more when it is tried alone.
  postgres.connection().script(R"(
    CREATE SEQUENCE tries;
    CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()) WHERE nextval(''tries'') <= 3; RETURN NULL; END';
    CREATE TRIGGER hang_up AFTER INSERT ON snapshots EXECUTE FUNCTION hang_up())");
  const Daemon daemon({origin.url(), postgres.url(), {"render.engine=none"}});
  daemon.store(origin.url("/a"), "good");
  CHECK(postgres.number("SELECT last_value FROM tries") == 4);
  CHECK(daemon.page(origin.url("/a")).body == "good");
}

TEST_CASE("a result is stored although the database grants no turn to probe its source again", "[outage]") {
  const Origin origin;
  Postgres postgres;
  postgres.connection().query("DROP TABLE origin_shares");
  const Daemon daemon({origin.url(), postgres.url(), {"roles=serve", "render.engine=none"}});
  daemon.post("/v1/refresh", {{"urls", {origin.url("/a")}}});
  const json source{{"url", origin.url("/api")},
                    {"request_headers", {{"cookie", "a=1"}}},
                    {"headers", {{"content-type", "application/json"}}},
                    {"body", R"({"price": 10})"}};
  const json result{{"lease", daemon.await_jobs(1)[0]["lease"]},
                    {"snapshots", {{{"device", "desktop"}, {"status", 200}, {"html", "good"}}}},
                    {"sources", json::array({source})}};
  CHECK(daemon.post("/v1/leases/results", {{"results", json::array({result})}})["accepted"] == 1);
  daemon.await_metric("probes_skipped_total", 1);
  CHECK(daemon.page(origin.url("/a")).body == "good");
}

TEST_CASE("a node polls quickly until its test notification can be sent", "[outage]") {
  const Origin origin;
  Postgres postgres;
  postgres.connection().query("ALTER FUNCTION pg_notify RENAME TO away");
  const Daemon daemon({origin.url(), postgres.url(), {"roles=serve", "log.level=debug"}});
  REQUIRE(
      eventually([&] { return times_mentioned(daemon.log(), "the test notification was not sent") > 4; }));
  CHECK(daemon.metric(R"(poll_interval_seconds{role="serve"})") <= 1);
  postgres.connection().query("ALTER FUNCTION away RENAME TO pg_notify");
  CHECK(eventually([&] { return daemon.metric("notifications_working") == 1; }));
}

TEST_CASE("a reload that is asked for during the start follows it", "[outage]") {
  const Origin origin;
  const Scratch scratch;
  Postgres postgres;
  storage::Connection holder(postgres.url());
  std::optional<Program> daemon;
  holder.transaction([&] {
    holder.query("LOCK migrations");
    daemon.emplace(std::vector<std::string>{
        PRERENDERD_BINARY, "run", origin.url(), "--set", "roles=[]", "--set", "admin.listen=127.0.0.1:0",
        "--set", "database.url=" + postgres.url(), "--set", "state_dir=" + scratch.path().string()});
    REQUIRE(
        eventually([&] { return postgres.number("SELECT count(*) FROM pg_locks WHERE NOT granted") > 0; }));
    daemon->process().signal(SIGHUP);
  });
  CHECK(eventually([&] { return mentions(daemon->err(), "the settings were reloaded"); }));
}

TEST_CASE("a browser that does not start costs no page its place", "[outage]") {
  Shop shop(3);
  const Scratch scratch;
  Postgres postgres;
  const std::string browser = scratch.write("browser", "#!/bin/sh\necho 'A library is missing' >&2\n");
  std::filesystem::permissions(browser, std::filesystem::perms::owner_all);
  const Daemon daemon(
      {shop.origin().url(),
       postgres.url(),
       {"roles=serve,render", "serve.wait=10m", "render.concurrency=1", "render.browser=" + browser}});
  daemon.post("/v1/refresh", {{"urls", {shop.page(1), shop.page(2), shop.page(3)}}});
  daemon.await_metric(R"(renders_total{outcome="failed"})", 2);
  CHECK(postgres.number("SELECT count(*) FROM targets WHERE failure LIKE '%A library is missing%'") > 0);
  CHECK(postgres.number(
            "SELECT count(*) FROM targets WHERE priority > 0 AND (due_at <= now() OR lease IS NOT NULL)") ==
        3);
  for (const int product : {1, 2, 3})
    CHECK(daemon.page(shop.page(product)).header("x-prerenderd-cache") == "origin");

  const auto real = chromium::find_browser("");
  std::filesystem::create_symlink(real, scratch.path() / "mended");
  std::filesystem::rename(scratch.path() / "mended", browser);
  daemon.await_metric(kStored, 3);
}
