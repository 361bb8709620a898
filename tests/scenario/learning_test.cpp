#include "support/catch.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/wait.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

const std::vector<std::string> kQuick{"probe.interval=300ms", "probe.rate_per_second=500",
                                      "render.warm_rate=100"};

std::vector<std::string> quick_with(const std::string& setting) {
  std::vector<std::string> settings = kQuick;
  settings.push_back(setting);
  return settings;
}

json source_of(const Daemon& daemon, const std::string& page, const std::string& url) {
  const json target = daemon.target(page);
  for (const json& source : target["sources"]) {
    if (source["url"] == url) return source;
  }
  return nullptr;
}

}  // namespace

TEST_CASE("with no rule, a timestamp is masked, and stock and price changes still render", "[learning]") {
  Shop shop(3);
  shop.stamp_answers();
  Postgres postgres;
  const Daemon daemon({shop.origin().url(), postgres.url(), kQuick});
  daemon.await_metric(kStored, 3);
  const double settled = daemon.await_settled();
  CHECK(source_of(daemon, shop.page(1), shop.origin().url("/api/products/1"))["masked"] ==
        json{"/generated_at"});
  CHECK(daemon.target(shop.page(1))["verified"] == true);

  const double same = daemon.metric(kRenderedSame);
  shop.set(1, "stock", 8);
  daemon.await_metric(kRenderedSame, same + 1);
  shop.set(1, "stock", 0);
  shop.set(2, "price", 12);
  daemon.await_metric(kStored, 5);
  CHECK(daemon.await_settled() == settled + 3);
  CHECK(daemon.page(shop.page(1)).has("sold out"));
  CHECK(daemon.page(shop.page(2)).has("costs 12"));
}

TEST_CASE(
    "pages share the source of their shell, and a deploy renders every page while the old ones are served",
    "[learning]") {
  Shop shop(8);
  Postgres postgres;
  const Daemon daemon({shop.origin().url(), postgres.url(), quick_with("serve.wait=0s")});
  daemon.await_metric(kStored, 8);
  CHECK(postgres.number("SELECT count(*) FROM sources WHERE url LIKE '%/p/%'") <= 4);

  daemon.post("/v1/pause");
  for (int product = 1; product <= 8; ++product) {
    shop.origin().set(
        "/p/" + std::to_string(product),
        {.body = R"(<title>Shop</title><p>New</p><div id="app"></div><script src="/app.js?v=2"></script>)"});
  }
  daemon.await_metric(kTriggered, 8);
  const Fetched old = daemon.page(shop.page(5));
  CHECK((old.header("x-prerenderd-cache") == "stale" && old.has("Kettle 5")));
  daemon.post("/v1/resume");
  daemon.await_metric(kStored, 16);
  CHECK(daemon.await_settled() == 16);
  CHECK(postgres.number("SELECT count(*) FROM sources WHERE url LIKE '%/p/%'") <= 4);
}

TEST_CASE("an outside worker may report sources, on configured origins only", "[learning]") {
  Shop shop(1);
  const Origin other;
  Postgres postgres;
  const Daemon daemon({shop.origin().url(), postgres.url(), quick_with("render.engine=none")});
  const auto source = [](const std::string& url) {
    return json{{"url", url},
                {"headers", {{"Content-Type", "application/json"}}},
                {"body", R"({"id":1,"price":10,"stock":9})"}};
  };
  const json result{
      {"lease", daemon.await_jobs(1)[0]["lease"]},
      {"snapshots", {{{"device", "desktop"}, {"status", 200}, {"html", "10"}}}},
      {"sources", {source(shop.origin().url("/api/products/1")), source(other.url("/secret"))}}};
  daemon.post("/v1/leases/results", {{"results", {result}}});
  daemon.await_metric(kSeeded, 1);
  CHECK(daemon.lease().empty());
  shop.set(1, "price", 12);
  CHECK(daemon.await_jobs(1)[0]["url"] == shop.page(1));
  CHECK(other.requests().empty());
}

TEST_CASE("pages of any encoding or URL shape are verified, and settle", "[learning]") {
  Origin origin;
  const std::string script =
      "<div id=app></div><script>fetch('/data').then(r => r.text()).then(t => app.append(t))</script>";
  origin.set("/data", {.body = "Cr\xe8me", .type = "text/plain; charset=iso-8859-1"});
  origin.set("/latin", {.body = "<h1>Caf\xe9</h1>" + script, .type = "text/html; charset=windows-1252"});
  origin.set("/meta",
             {.body = "<meta charset=shift_jis><h1>\x93\xfa\x96\x7b</h1>" + script, .type = "text/html"});
  origin.set("/bom", {.body = "\xef\xbb\xbf<h1>Caf\xc3\xa9</h1>" + script});
  std::vector<std::string> paths{"/latin", "/meta", "/bom"};
  // More shapes than a shell has samples, so that some share one.
  for (const char* path : {"/a", "/b", "/c", "/d", "/e"})
    origin.set(paths.emplace_back(path), {.body = script});
  origin.list(paths);
  Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), quick_with("render.concurrency=1")});
  daemon.await_metric(kStored, 8);
  CHECK(daemon.await_settled() == 8);
  CHECK(daemon.metric(kChanged) == 0);
  CHECK(daemon.status()["targets"]["verified"] == 8);
  CHECK(daemon.page(origin.url("/latin")).has("Café"));
  CHECK(daemon.page(origin.url("/meta")).has("日本"));
}

TEST_CASE("a deploy that changes only an unversioned script renders its pages", "[learning]") {
  Origin origin;
  const bool cached = GENERATE(true, false);
  const auto deploy = [&](const std::string& version) {
    origin.on("/app.js", [=](const Origin::Request& request) {
      if (http::header(request.headers, "if-none-match") == version) return Origin::Reply{.status = 304};
      return Origin::Reply{.body = "app.textContent = 'Version " + version + "'",
                           .type = "text/javascript",
                           .headers = {{cached ? "etag" : "x-version", version}}};
    });
  };
  deploy("1");
  for (const char* path : {"/a", "/b", "/c"})
    origin.set(path, {.body = "<div id=app></div><script src=/app.js></script>"});
  origin.list({"/a", "/b", "/c"});
  Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), quick_with("render.concurrency=1")});
  daemon.await_metric(kStored, 3);
  CHECK(daemon.await_settled() == 3);
  deploy("2");
  daemon.await_metric(kStored, 6);
  CHECK(daemon.await_settled() == 6);
  CHECK(daemon.page(origin.url("/c")).has("Version 2"));
}

TEST_CASE("a page whose API fails keeps its snapshot and its source, whatever it shows", "[learning]") {
  Origin origin;
  origin.list({"/"});
  origin.set("/", {.body = "<p>" + std::string(900, 'x') + R"(</p><div id=app></div><script>
    fetch('/api').then(r => r.json()).catch(() => ({})).then(p => app.textContent = 'Price ' + p.price)</script>)"});
  origin.set("/api", {.body = R"({"price": 10})", .type = "application/json"});
  Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), kQuick});
  daemon.await_metric(kStored, 1);

  origin.set("/api", GENERATE(Origin::Reply{.status = 503}, Origin::Reply{.drop = true}));
  daemon.post("/v1/refresh", {{"urls", {origin.url("/")}}});
  daemon.await_metric(kHeld, 1);
  CHECK(daemon.page(origin.url("/")).has("Price 10"));
  origin.set("/api", {.body = R"({"price": 12})", .type = "application/json"});
  daemon.await_metric(kStored, 2);
  CHECK(daemon.page(origin.url("/")).has("Price 12"));
}

TEST_CASE("pages that send their own header to one URL do not render each other", "[learning]") {
  Origin origin;
  origin.on("/menu", [](const Origin::Request& request) {
    return Origin::Reply{.body = http::header(request.headers, "store") == "/de" ? "Hallo" : "Hello",
                         .type = "text/plain"};
  });
  for (const char* path : {"/en", "/de"}) {
    origin.set(path, {.body = R"(<div id=app></div><script>
      fetch('/menu', {headers: {store: location.pathname}}).then(r => r.text()).then(t => app.append(t))</script>)"});
  }
  origin.list({"/en"});
  Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), kQuick});
  daemon.await_metric(kStored, 1);
  CHECK(daemon.page(origin.url("/de")).has("Hallo"));
  CHECK(daemon.await_settled() == 2);
  CHECK(daemon.target(origin.url("/de"))["verified"] == true);
}
