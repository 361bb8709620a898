#include <fmt/format.h>
#include <unistd.h>

#include "support/catch.h"
#include "support/command.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/text.h"
#include "support/wait.h"

using namespace prerenderd::test;
using nlohmann::json;

namespace {

using Words = std::vector<std::string>;

// Gives each check's result, detail and remedy in a line.
std::map<std::string, std::string> doctor(const std::string& site, const Words& settings, int status) {
  const Scratch state;
  Words arguments{"doctor",
                  site,
                  "--json",
                  "--set",
                  "admin.listen=127.0.0.1:0",
                  "--set",
                  "serve.listen=127.0.0.1:0",
                  "--set",
                  "state_dir=" + state.path().string()};
  for (const auto& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
  const Ran ran = run(arguments);
  INFO(ran.text);
  CHECK(ran.status == status);
  CHECK(std::filesystem::is_empty(state.path()));
  std::map<std::string, std::string> lines;
  const json report = json::parse(ran.text);
  for (const json& check : report["checks"]) {
    if (check["result"] == "failed") CHECK_FALSE(check["remedy"].get<std::string>().empty());
    for (const char* part : {"result", "detail", "remedy"})
      lines[check["check"]] += check[part].get<std::string>() + " ";
  }
  return lines;
}

}  // namespace

TEST_CASE("the operator commands show and steer a daemon", "[operator]") {
  Shop shop(2);
  Postgres postgres;
  Daemon daemon({shop.origin().url(),
                 postgres.url(),
                 {"render.engine=none", "probe.interval=100ms", "probe.rate_per_second=200",
                  "render.warm_rate=100", "admin.token=t"},
                 shop.rule()});
  const auto command = [&](Words arguments, const std::string& token = "t") {
    arguments.insert(arguments.end(), {"--admin", daemon.admin_url()});
    // The token must not go to a proxy.
    return run(arguments, {{"PRERENDERD_ADMIN__TOKEN", token}, {"http_proxy", shop.origin().url()}});
  };
  for (const json& job : daemon.await_jobs(2)) daemon.complete(job, "Kettle");
  daemon.await_metric(kPasses, daemon.metric(kPasses) + 2);
  REQUIRE(daemon.status()["targets"]["current"] == 2);
  CHECK(command({"status"}).says("100%  2 of 2 pages"));
  CHECK(json::parse(command({"status", "--json"}).text)["targets"]["current"] == 2);
  CHECK(command({"explain", shop.page(1) + "?utm_source=a"}).says("crawlers get it as a hit"));

  shop.set(1, "price", 12);
  daemon.post("/v1/leases/results",
              {{"results", {{{"lease", daemon.await_jobs(1)[0]["lease"]}, {"error", "\x1b[2Jboom"}}}}});
  CHECK(command({"explain", "/p/1"}).says(shop.page(1)));
  const Ran explained = command({"explain", shop.page(1)});
  CHECK(explained.says("withheld as wrong"));
  CHECK(explained.says("price: 10 -> 12"));
  CHECK(explained.says("boom"));
  CHECK(!explained.says("\x1b"));
  CHECK(command({"status"}).says("price: 10 -> 12"));

  CHECK(command({"invalidate", shop.page(2), "--withhold"}).says("--undo 1"));
  CHECK(daemon.target(shop.page(2))["withheld"] == true);
  CHECK(command({"invalidate", "--undo", "1"}).status == 0);
  CHECK(daemon.get("/v1/status")["invalidations"].empty());
  CHECK(command({"refresh", shop.page(7), shop.page(8), "--json"}).text == "{\"accepted\":2}\n");
  CHECK(daemon.target(shop.page(8)).is_object());
  CHECK(command({"pause"}).status == 0);
  CHECK(command({"status"}).says("paused"));
  CHECK(command({"resume"}).status == 0);
  CHECK(daemon.get("/v1/status")["paused"] == false);

  CHECK(command({"explain", shop.page(9)}).status == 1);
  CHECK(command({"refresh", "https://other.example/"}).says("site.origins"));
  CHECK(command({"status"}, "wrong").says("admin.token is missing or wrong"));
  CHECK(command({"invalidate"}).status == 2);
  daemon.stop();
  CHECK(command({"status"}).status == 3);
}

TEST_CASE("status --watch estimates the time left", "[operator]") {
  Shop shop(10);
  Postgres postgres;
  const Daemon daemon({shop.origin().url(), postgres.url(), {"render.engine=none", "render.warm_rate=100"}});
  const json jobs = daemon.await_jobs(10);
  const Program watch({PRERENDERD_BINARY, "status", "--watch", "--admin", daemon.admin_url()});
  REQUIRE(
      eventually([&] { return mentions(watch.out(), "[........................]   0%  0 of 10 pages\n"); }));
  for (std::size_t i = 0; i < 5; ++i) daemon.complete(jobs[i], "Kettle");
  CHECK(eventually(
      [&] { return mentions(watch.out(), "[############............]  50%  5 of 10 pages, about "); }));
}

TEST_CASE("doctor passes a sound set-up, and says how to mend a broken one", "[operator]") {
  using Catch::Matchers::StartsWith;
  Shop shop(2);
  const std::string site = shop.origin().url();
  auto found = doctor(site, {}, 0);
  for (const char* check : {"settings", "database", "notifications", "browser", "sitemap", "render"})
    CHECK_THAT(found[check], StartsWith("ok"));
  CHECK(mentions(found["render"], shop.page(1)));

  CHECK(mentions(doctor(site, {"serve.wiat=1s"}, 2)["settings"], "serve.wait"));

  Postgres empty(Postgres::Schema::none);
  shop.origin().set("/sitemap.xml", {.body = "https://www.shop.example/a\n"});
  found = doctor(site,
                 {"database.url=" + empty.url(), "render.browser=/no/such/browser",
                  fmt::format("serve.listen=127.0.0.1:{}", shop.origin().port())},
                 1);
  CHECK(mentions(found["listeners"], "Set another serve.listen"));
  CHECK_THAT(found["database"], StartsWith("ok"));
  CHECK(empty.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == 0);
  CHECK_THAT(found["browser"], StartsWith("failed"));
  CHECK(mentions(found["sitemap"], "Spell site.origins as the sitemap does"));

  shop.origin().list({"/p/1"});
  shop.fail_with(403);
  found = doctor(site, {"database.url=" + empty.url() + " dbname=absent password=hunter2"}, 1);
  CHECK_THAT(found["database"], StartsWith("failed"));
  CHECK(!mentions(found["database"], "hunter2"));
  CHECK_THAT(found["render"], StartsWith("failed"));
  CHECK(mentions(found["render"], "site.secret"));
}

TEST_CASE("status, pages, metrics and doctor tell sites apart", "[operator]") {
  Shop shop(2);
  Shop docs(1);
  shop.origin().set("/0123456789abcdef.txt", {.body = "0123456789abcdef\n", .type = "text/plain"});
  docs.origin().set("/fedcba9876543210.txt", {.body = "<div id=app></div>"});
  const std::string config = fmt::format(R"(
    notify.indexnow_url = "{0}/indexnow"
    sites = [{{name = "shop", origins = ["{0}"], indexnow_key = "0123456789abcdef"}},
             {{name = "docs", origins = ["{1}"], indexnow_key = "fedcba9876543210"}}])",
                                         shop.origin().url(), docs.origin().url());
  Postgres postgres;
  const Daemon daemon({"", postgres.url(), {"render.engine=none", "render.warm_rate=100"}, config});
  for (const json& job : daemon.await_jobs(3)) daemon.complete(job, "Kettle");
  daemon.page(docs.page(1));
  REQUIRE(daemon.status()["targets"]["current"] == 3);
  const Scratch scratch;
  const auto command = [&](Words words) {
    words.insert(words.end(),
                 {"--admin", daemon.admin_url(), "--config", scratch.write("sites.toml", config)});
    return run(words);
  };
  CHECK(command({"status"}).says("docs  1 targets"));
  CHECK(command({"status", "--site", "shop"}).says("100%  2 of 2 pages"));
  CHECK(daemon.get("/v1/status?site=docs")["walk"]["urls"] == 1);
  CHECK(command({"status", "--site", "blog"}).says("no site named"));
  const json pages = daemon.get("/v1/pages?site=docs")["pages"];
  REQUIRE(pages.size() == 1);
  CHECK(pages[0]["site"] == "docs");
  CHECK(daemon.get("/v1/audit?site=shop")["audited"] == 2);
  CHECK(eventually([&] { return daemon.get("/v1/crawls?site=docs")["crawls"].size() == 1; }));
  CHECK(daemon.get("/v1/crawls?site=shop")["crawls"].empty());
  daemon.await_metric(R"(site_targets{site="shop",state="rendered"})", 2);
  CHECK(daemon.metric(R"(site_targets{site="docs",state="all"})") == 1);

  const Words doctor{"doctor", "--set", "database.url=" + postgres.url(), "--set",
                     "state_dir=" + scratch.path().string()};
  const Ran all = command(doctor);
  CHECK(all.status == 1);
  CHECK(all.says(docs.page(1) + " gave status 200"));
  CHECK(all.says(docs.origin().url("/KEY.txt: it does not hold the key")));
  Words one = doctor;
  one.insert(one.end(), {"--site", "shop"});
  CHECK(command(one).status == 0);
}

TEST_CASE("doctor names a closed folder above state_dir, which stops only root's cluster", "[operator]") {
  Shop shop(1);
  const Scratch home;
  std::filesystem::permissions(home.path(), std::filesystem::perms::owner_all);
  auto found =
      doctor(shop.origin().url(),
             {"state_dir=" + (home.path() / "state").string(), "render.browser=/no/such/browser"}, 1);
  INFO(found["state_dir"]);
  CHECK(mentions(found["state_dir"],
                 geteuid() == 0 ? "other users cannot enter " + home.path().string() : "ok"));
}
