#include <mutex>

#include "support/app.h"
#include "support/catch.h"
#include "support/command.h"
#include "support/daemon.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/text.h"
#include "support/wait.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

using Reply = Origin::Reply;

constexpr int kPages = 6;

// Six good pages that read a keyed list, until a fault answers for the paths that start with its prefix.
struct Faulty {
  explicit Faulty(const std::vector<std::string>& more = {}) : daemon(start(more)) {
    REQUIRE(eventually([&] { return all(good_hit); }));
  }

  DaemonOptions start(std::vector<std::string> settings) {
    std::vector<std::string> paths;
    for (int page = 0; page < kPages; ++page)
      urls.push_back(origin.url(paths.emplace_back(fmt::format("/p/{}", page))));
    origin.list(paths);
    origin.otherwise([this](const Origin::Request& request) {
      const std::scoped_lock lock(mutex);
      if (!prefix.empty() && request.target.starts_with(prefix)) return fault;
      if (request.target.starts_with("/api/")) return json_reply({{"data", {{"items", {{{"price", 10}}}}}}});
      if (!request.target.starts_with("/p/")) return Reply{.status = 404};
      return app(R"(fetch('/api/' + id, {headers: {apikey: 'public'}}).then(async answer => {
        const items = (await answer.json()).data?.items;
        if (answer.status == 406) main.innerHTML = '<h1>Nope</h1>';
        else if (items?.length === 0) main.innerHTML = `<h1>Range ${id}</h1><p>No products found.</p>`;
        else show(items?.[0] ?? {});
      }))");
    });
    settings.insert(settings.end(),
                    {"probe.interval=500ms", "probe.rate_per_second=200", "render.warm_rate=100"});
    return {origin.url(), postgres.url(), settings};
  }

  void answer(const std::string& under, Reply reply) {
    const std::scoped_lock lock(mutex);
    prefix = under;
    fault = std::move(reply);
  }

  static bool good(const Fetched& page) { return page.status == 200 && page.has("EUR 10"); }
  static bool good_hit(const Fetched& page) {
    return good(page) && page.header("x-prerenderd-cache") == "hit";
  }
  bool all(const std::function<bool(const Fetched&)>& test) const {
    return std::ranges::all_of(urls, [&](const std::string& url) { return test(daemon.page(url)); });
  }
  void refresh() const { daemon.post("/v1/refresh", {{"urls", urls}}); }
  json incidents() const { return daemon.get("/v1/status")["incidents"]; }

  std::mutex mutex;
  std::string prefix;
  Reply fault;
  std::vector<std::string> urls;
  Origin origin;
  Postgres postgres;
  Daemon daemon;
};

TEST_CASE("no fault of the site replaces good pages, and each is an incident that ends by itself",
          "[belief]") {
  const std::vector<std::pair<std::string, Reply>> faults{
      {"/p/", {.body = "<title>Back soon</title><h1>We are doing some maintenance</h1>"}},
      {"/p/", {.status = 404, .body = "<h1>Not Found</h1>"}},
      {"/p/", {.status = 403, .body = "<h1>Forbidden</h1>"}},
      {"/p/", {.status = 302, .headers = {{"location", "/login"}}}},
      {"/api/", json_reply({{"data", {{"items", json::array()}}}})},
      {"/api/", json_reply({{"errors", {{{"message", "timed out"}}}}, {"data", {{"items", nullptr}}}})},
      {"/api/", json_reply(json::object(), 503)},
  };
  Faulty site;
  for (const auto& [prefix, reply] : faults) {
    INFO(prefix << " answers " << reply.status << " " << reply.body);
    site.answer(prefix, reply);
    bool kept = true;
    REQUIRE(eventually([&] {
      site.refresh();
      kept = kept && site.all(Faulty::good);
      return !site.incidents().empty() && !site.daemon.target(site.urls[3])["held"].is_null();
    }));
    CHECK(kept);
    CHECK(site.daemon.page(site.urls[3]).header("x-prerenderd-cache") == "stale");
    site.answer("", {});
    REQUIRE(eventually([&] { return site.incidents().empty() && site.all(Faulty::good_hit); }));
  }
  CHECK(site.daemon.metric(kStored) == kPages);
  CHECK(mentions(site.daemon.log(), "an incident began"));
}

TEST_CASE("one page's news is believed with its true status, and so is its return", "[belief]") {
  Faulty site;
  const std::vector<std::tuple<std::string, Reply, int>> news{
      {"/p/3", {.status = 404, .body = "<h1>Not Found</h1>"}, 404},
      {"/p/3", {.status = 403, .body = "<h1>Members only</h1>"}, 403},
      {"/p/3", {.status = 302, .headers = {{"location", "/sale"}}}, 302},
      {"/api/3", json_reply({{"code", "PGRST116"}}, 406), 404},
  };
  // Nobody asks for a render: the probes find each of these, in both directions.
  for (const auto& [path, reply, status] : news) {
    INFO(path << " answers " << reply.status);
    site.answer(path, reply);
    REQUIRE(eventually([&] { return site.daemon.page(site.urls[3]).status == status; }));
    site.answer("", {});
    REQUIRE(eventually([&] { return site.all(Faulty::good_hit); }));
  }
  CHECK(!mentions(site.daemon.log(), "an incident began"));
}

TEST_CASE("an incident is reported, and believed when it is accepted or has lasted", "[belief]") {
  const bool accepted = GENERATE(true, false);
  Faulty site({accepted ? "render.hold=6h" : "render.hold=3s"});
  site.answer("/p/", {.status = 404, .body = "<h1>Not Found</h1>"});
  if (accepted) {
    REQUIRE(eventually([&] { return !site.incidents().empty() && site.daemon.metric("incidents") == 1; }));
    CHECK(site.incidents()[0]["reason"] == "it answers 404");
    const std::string admin = "admin.listen=" + site.daemon.admin_url().substr(7);
    CHECK(run({"status", "--set", admin}).says("prerenderd accept"));
    CHECK(run({"accept", "/p/", "--set", admin}).says("believed"));
  }
  site.refresh();
  REQUIRE(eventually([&] { return site.all([](const Fetched& page) { return page.status == 404; }); }));
  CHECK(eventually([&] { return site.incidents().empty(); }));
}

TEST_CASE("to accept one page's trouble is not to accept the same of the whole site later", "[belief]") {
  Faulty site;
  site.answer("/api/3", json_reply(json::object(), 503));
  site.daemon.post("/v1/refresh", {{"urls", {site.urls[3]}}});
  REQUIRE(eventually([&] { return !site.daemon.target(site.urls[3])["held"].is_null(); }));
  const std::string admin = "admin.listen=" + site.daemon.admin_url().substr(7);
  CHECK(run({"accept", "/p/", "--set", admin}).says("believed"));
  REQUIRE(eventually([&] { return !Faulty::good(site.daemon.page(site.urls[3])); }));

  site.urls.erase(site.urls.begin() + 3);
  site.answer("/api/", json_reply(json::object(), 503));
  site.refresh();
  REQUIRE(eventually([&] { return !site.incidents().empty() || !site.all(Faulty::good); }));
  CHECK(site.all(Faulty::good));
}

TEST_CASE("a firewall's page never reaches a crawler", "[belief]") {
  Faulty site;
  site.answer(
      "/p/",
      GENERATE(Reply{.status = 202, .body = "Checking", .headers = {{"x-amzn-waf-action", "challenge"}}},
               Reply{.status = 200, .body = "Checking", .headers = {{"cf-mitigated", "challenge"}}}));
  site.refresh();
  site.daemon.await_metric(R"(renders_total{outcome="failed"})", kPages);
  site.daemon.await_metric(kProbesFailed, 1);
  CHECK(site.all(Faulty::good));
  CHECK(site.daemon.page(site.origin.url("/p/unknown")).status == 503);
}

TEST_CASE("renders keep the pause that the origin asks for", "[belief]") {
  Faulty site({"serve.wait=0s"});
  site.answer("/p/0", {.status = 429, .headers = {{"retry-after", "3600"}}});
  site.daemon.post("/v1/refresh", {{"urls", {site.urls[0]}}});
  site.daemon.await_metric(R"(renders_total{outcome="failed"})", 1);
  site.daemon.post("/v1/refresh", {{"urls", {site.urls[1]}}});
  CHECK(site.daemon.lease().empty());
  CHECK(site.postgres.number("SELECT count(*) FROM sites WHERE retry_at > now() + interval '50 minutes'") ==
        1);
}

TEST_CASE("an app's own not-found page is given as 404", "[belief]") {
  Origin origin;
  origin.list({"/p/1"});
  origin.otherwise([](const Origin::Request&) {
    return app(
        R"(/^\/(p\/|$)/.test(location.pathname) ? show({price: 10}) : main.innerHTML = '<h1>Lost?</h1><p>Go home.</p>')");
  });
  Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), {"serve.wait=60s"}});
  CHECK(daemon.page(origin.url("/p/1")).status == 200);
  REQUIRE(eventually([&] { return mentions(daemon.log(), "answers 200 for unknown addresses"); }));
  CHECK(daemon.page(origin.url("/nothing/here")).status == 404);
  CHECK(daemon.page(origin.url("/")).status == 200);
  CHECK(origin.requests("/no-such-page").size() == 1);
}

}  // namespace
