#include <atomic>

#include "support/app.h"
#include "support/catch.h"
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
using Request = Origin::Request;

const std::string kKey = "pk_7f3a9c1b5d8e";

struct Priced {
  // A page at /p/NAME, and the API at `path`, which is given the present price.
  void add(const std::string& name, const std::string& script, const std::string& path,
           const std::function<Reply(const Request&, int price)>& api) {
    origin.set(paths.emplace_back("/p/" + name), app(script));
    origin.on(path, [this, api](const Request& request) { return api(request, price); });
  }

  void start(std::vector<std::string> settings = {}, const std::string& config = "") {
    origin.list(paths);
    settings.insert(settings.begin(),
                    {"probe.interval=300ms", "probe.rate_per_second=500", "render.warm_rate=100"});
    daemon.emplace(DaemonOptions{origin.url(), postgres.url(), settings, config});
    daemon->await_metric(kStored, static_cast<double>(paths.size()));
  }

  void await_verified() const {
    for (const std::string& path : paths) {
      const bool verified =
          eventually([&] { return daemon->target(origin.url(path))["verified"] == true; }, 120s);
      INFO(daemon->target(origin.url(path)).dump());
      REQUIRE(verified);
    }
  }

  void await_text(const std::string& text) const {
    for (const std::string& path : paths) {
      INFO(path);
      REQUIRE(eventually([&] { return daemon->page(origin.url(path)).has(text); }));
    }
  }

  std::atomic<int> price = 10;
  std::vector<std::string> paths;
  Origin origin;
  Postgres postgres;
  std::optional<Daemon> daemon;
};

Reply priced_if(bool allowed, int price, int otherwise = 401) {
  return allowed ? json_reply({{"price", price}}) : json_reply(json::object(), otherwise);
}

Reply priced(const Request& /*request*/, int price) {
  return priced_if(true, price);
}

TEST_CASE_METHOD(Priced, "a change is found with no rule, however the page asked", "[sources]") {
  add("header", fmt::format("get('/a', {{headers: {{apikey: '{}'}}}}).then(show)", kKey), "/a",
      [](const Request& request, int now) {
        return priced_if(http::header(request.headers, "apikey") == kKey, now);
      });
  add("query", fmt::format("get('/b?token={}').then(show)", kKey), "/b",
      [](const Request& request, int now) { return priced_if(mentions(request.target, kKey), now); });
  add("cookie", fmt::format("document.cookie = 'guest={}; path=/c'; get('/c').then(show)", kKey), "/c",
      [](const Request& request, int now) {
        return priced_if(mentions(http::header(request.headers, "cookie"), kKey), now);
      });
  const auto by_post = [](const Request& request, int now) {
    return priced_if(request.method == "POST", now, 405);
  };
  add("search", "post('/1/indexes/*/queries', {requests: []}).then(show)", "/1/indexes/*/queries", by_post);
  add("declared", "post('/lookup', {sku: 1}).then(show)", "/lookup", by_post);
  add("persisted",
      "post('/graphql', {operationName: 'Item', extensions: {persistedQuery: {sha256Hash: "
      "'abab'}}}).then(show)",
      "/graphql", [](const Request& request, int now) {
        return priced_if(mentions(request.body + request.target, "abab"), now, 400);
      });
  add("function", "post('/rest/v1/rpc/best', {n: 1}).then(show)", "/rest/v1/rpc/best",
      [](const Request& request, int now) {
        return priced_if(!request.body.empty() || request.target.ends_with("?n=1"), now, 404);
      });
  add("count",
      "fetch('/d', {method: 'HEAD'}).then(r => show({price: r.headers.get('content-range').slice(2)}))", "/d",
      [](const Request&, int now) {
        return Reply{.headers = {{"content-range", fmt::format("*/{}", now)}}};
      });
  add("empty", "fetch('/e').then(r => r.text()).then(t => show(t ? JSON.parse(t) : {price: 10}))", "/e",
      [](const Request&, int now) { return now == 10 ? Reply{.status = 204} : priced_if(true, now); });
  add("redirected", "get('/old').then(show)", "/new", priced);
  origin.set("/old", {.status = 307, .headers = {{"location", "/new"}}});
  add("harmless", "get('/f').then(show); fetch('/me'); post('/event', {name: 'view'})", "/f", priced);
  origin.set("/me", json_reply(json::object(), 401));
  origin.set("/event", json_reply({{"stored", 1}}, 202));
  std::atomic<int> turn = 0;
  add("shuffled", "get('/g').then(items => show(items.find(item => item.name == 'kettle')))", "/g",
      [&](const Request&, int now) {
        json items = {{{"name", "kettle"}, {"price", now}},
                      {{"name", "mug"}, {"price", 1}},
                      {{"name", "jug"}, {"price", 2}}};
        std::rotate(items.begin(), items.begin() + ++turn % 3, items.end());
        return json_reply(items);
      });
  start({"probe.reads=/lookup$"});
  await_verified();
  daemon->await_settled();

  price = 12;
  await_text("EUR 12");
  await_verified();
  std::string shown = daemon->log() + daemon->status().dump();
  for (const std::string& path : paths) shown += daemon->target(origin.url(path)).dump();
  CHECK(!mentions(shown, kKey));
  CHECK(std::ranges::all_of(origin.requests("/event"), [](const Request& one) {
    return mentions(http::header(one.headers, "user-agent"), "Chrome");
  }));
  daemon.reset();
}

TEST_CASE_METHOD(Priced, "a guest token that has lapsed is renewed by one render", "[sources]") {
  std::atomic<int> era = 0;
  const auto token = [&] { return fmt::format("guest-token-{}", era.load()); };
  origin.on("/auth",
            [&](const Request&) { return json_reply({{"access_token", token()}, {"expires_in", 60}}); });
  for (const std::string name : {"one", "two", "three"}) {
    add(name,
        "post('/auth', {}).then(t => get('/api/' + id, {headers: {authorization: 'Bearer ' + "
        "t.access_token}})).then(show)",
        "/api/" + name, [&](const Request& request, int now) {
          return priced_if(http::header(request.headers, "authorization") == "Bearer " + token(), now);
        });
  }
  start();
  await_verified();
  const double settled = daemon->await_settled();
  ++era;
  daemon->await_metric(kRenderedSame, daemon->metric(kRenderedSame) + 1);
  REQUIRE(
      eventually([&] { return postgres.number("SELECT count(*) FROM sources WHERE failures > 0") == 0; }));
  CHECK(daemon->await_settled() < settled + 3);
  price = 12;
  await_text("EUR 12");
  daemon.reset();
}

TEST_CASE_METHOD(Priced, "a POST that may write is never repeated, and its page says why it is not verified",
                 "[sources]") {
  add("cart", "post('/api/carts', {add: 1}).then(show)", "/api/carts", priced);
  start();
  CHECK(daemon->await_settled() == 1);
  CHECK(origin.requests("/api/carts").size() == 1);
  const json target = daemon->target(origin.url("/p/cart"));
  CHECK(target["verified"] == false);
  CHECK(mentions(target["unverified_because"].dump(), "/api/carts, which may write"));
}

TEST_CASE_METHOD(Priced, "a deploy is seen under a rule, and behind an ETag that does not move",
                 "[sources]") {
  const std::string rule = GENERATE("", "url = '{}/api'\nfields = {{ price = '/price' }}", "source = 'text'");
  add("one", "", "/api", priced);
  origin.on("/p/one", [&](const Request& request) {
    if (http::header(request.headers, "if-none-match") == "stuck") return Reply{.status = 304};
    Reply shell = app("show({price: 1}); get('/api')",
                      fmt::format("<link rel=stylesheet href=/release-{}.css>", price.load()));
    shell.headers = {{"etag", "stuck"}};
    return shell;
  });
  origin.set("/api", json_reply({{"price", 1}}));
  start({}, rule.empty() ? ""
                         : "[[probe.rules]]\nname = 'r'\npath = '^/p/'\n" +
                               fmt::format(fmt::runtime(rule), origin.url()));
  await_verified();
  price = 12;
  await_text("release-12");
}

TEST_CASE_METHOD(
    Priced, "a request first checks a page that is likely to have changed, and does not wait long for that",
    "[sources]") {
  add("one", "get('/api').then(show)", "/api", priced);
  start({"probe.interval=1h", "serve.check_above=1e-15", "serve.wait=60s"});
  await_verified();
  price = 12;
  // On a busy machine a check can take longer than a request waits for it. No pass will come to its aid.
  await_text("EUR 12");
  CHECK(daemon->metric(kChanged) == 1);

  origin.set("/api", {.body = "{}", .delay = 5min});
  const double skipped = daemon->metric(R"(checks_total{outcome="skipped"})");
  REQUIRE(eventually([&] {
    CHECK(daemon->page(origin.url("/p/one")).header("x-prerenderd-cache") == "hit");
    return daemon->metric(R"(checks_total{outcome="skipped"})") > skipped;
  }));
}

TEST_CASE("a site with no sitemap is found by its links, as far as robots.txt allows", "[sources]") {
  Origin origin;
  origin.set("/robots.txt", {.body = "User-agent: *\nDisallow: /private", .type = "text/plain"});
  const auto page = [&](const std::string& path, const std::string& links) {
    origin.set(path, app(fmt::format("show({{price: 1}}); main.innerHTML += '{}'", links)));
  };
  page("/",
       "<a href=/a>a</a><a href=/b?utm_source=x>b</a><a href=/private>p</a><a rel=nofollow href=/n>n</a>");
  page("/a", "<a href=/c>c</a>");
  page("/b", "");
  page("/c", "<a href=/>home</a>");
  Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), {"probe.interval=300ms", "probe.rate_per_second=500"}});
  daemon.await_metric(kStored, 4);
  CHECK(daemon.await_settled() == 4);
  CHECK(daemon.status()["targets"]["all"] == 4);
  CHECK(daemon.status()["walk"]["outcome"] == "complete");
}

TEST_CASE("a sitemap that redirects to itself to set a cookie is read", "[sources]") {
  Origin origin;
  origin.on("/sitemap.xml", [&](const Request& request) {
    if (http::header(request.headers, "cookie") == "seen=1")
      return Reply{.body = origin.url("/a"), .type = "text/plain"};
    return Reply{.status = 302, .headers = {{"location", "/sitemap.xml"}, {"set-cookie", "seen=1; Path=/"}}};
  });
  Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), {"render.engine=none"}});
  daemon.await_metric("sitemap_created_total", 1);
  CHECK(daemon.target(origin.url("/a"))["listed"] == true);
}

}  // namespace
