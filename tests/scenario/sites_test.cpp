#include <set>

#include "support/app.h"
#include "support/catch.h"
#include "support/daemon.h"
#include "support/postgres.h"
#include "support/text.h"
#include "support/wait.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

const std::string kPage = "<title>Page</title><main>" + std::string(400, 'x') + "</main>";

std::string site(const std::string& name, const Origin& origin, const std::string& more = "") {
  return fmt::format("[[sites]]\nname = '{}'\norigins = ['{}']\n{}\n", name, origin.url(), more);
}

void list_pages(Origin& origin, int count) {
  std::vector<std::string> paths;
  paths.reserve(count);
  for (int page = 0; page < count; ++page) paths.push_back(fmt::format("/p/{}", page));
  origin.list(paths);
}

// One product, whose page also says in which language and time zone it was rendered.
void stock(Origin& origin) {
  list_pages(origin, 1);
  origin.set("/api", json_reply({{"price", 10}}));
  origin.set("/p/0", app(R"(get('/api').then(item => {
    show(item);
    main.append(`${navigator.language} ${Intl.DateTimeFormat().resolvedOptions().timeZone} ${location.href}`);
  }))"));
}

std::set<std::string> sent(const Origin& origin, const std::string& name) {
  std::set<std::string> values;
  for (const Origin::Request& request : origin.requests())
    values.emplace(http::header(request.headers, name));
  return values;
}

std::ptrdiff_t jobs_of(const json& jobs, const Origin& origin) {
  return std::ranges::count_if(
      jobs, [&](const json& job) { return job["url"].get<std::string>().starts_with(origin.url("/")); });
}

const std::vector<std::string> kProbing{"probe.interval=300ms", "probe.rate_per_second=200",
                                        "render.warm_rate=100"};
const std::vector<std::string> kOutsideWorkers{"render.engine=none", "sitemap.new_targets.window=1ms",
                                               "probe.rate_per_second=200"};

TEST_CASE("a site's secret, routes, language and time zone reach that site alone", "[sites]") {
  Origin staging;
  Origin docs;
  stock(staging);
  stock(docs);
  const Postgres postgres;
  const Daemon daemon({"", postgres.url(), kProbing,
                       site("staging", staging,
                            "secret_header = 'Authorization'\nsecret = 'Basic dTpw'\nlanguage = 'de'\n"
                            "timezone = 'Europe/Berlin'\nroutes = [{path = '^/cart', exclude = true}]") +
                           site("docs", docs)});
  REQUIRE(eventually([&] { return daemon.page(staging.url("/p/0")).has("de Europe/Berlin"); }));
  REQUIRE(eventually([&] { return daemon.page(docs.url("/p/0")).has("en-US UTC"); }));
  docs.set("/cart", app("show({price: 1})"));
  CHECK(daemon.page(docs.url("/cart")).has("EUR 1<"));
  daemon.call("POST", "/v1/refresh", {{"urls", {staging.url("/cart")}}});
  CHECK(daemon.target(staging.url("/cart")).is_null());

  for (Origin* origin : {&staging, &docs}) {
    origin->set("/api", json_reply({{"price", 12}}));
    CHECK(eventually([&] { return daemon.page(origin->url("/p/0")).has("EUR 12"); }));
  }
  CHECK(sent(staging, "authorization") == std::set<std::string>{"Basic dTpw"});
  CHECK(sent(staging, "accept-language") == std::set<std::string>{"de"});
  CHECK(sent(docs, "authorization") == std::set<std::string>{""});
}

TEST_CASE(
    "connect_to takes walks, renders, probes and fallbacks to the internal address, under the public name",
    "[sites]") {
  const Origin outside;
  Origin inside;
  stock(inside);
  inside.set("/sitemap.xml", {.body = outside.url("/p/0\n"), .type = "text/plain"});
  inside.set("/cart", {.body = "the cart"});
  const Postgres postgres;
  const Daemon daemon(
      {"", postgres.url(), kProbing,
       site("shop", outside,
            fmt::format("connect_to = '127.0.0.1:{}'\nroutes = [{{path = '^/cart', exclude = true}}]",
                        inside.port()))});
  REQUIRE(eventually([&] { return !daemon.target(outside.url("/p/0")).is_null(); }));
  REQUIRE(eventually([&] { return daemon.page(outside.url("/p/0")).has("UTC " + outside.url("/p/0")); }));
  inside.set("/api", json_reply({{"price", 12}}));
  CHECK(eventually([&] { return daemon.page(outside.url("/p/0")).has("EUR 12"); }));
  CHECK(daemon.page(outside.url("/cart")).has("the cart"));
  CHECK(outside.requests().empty());
  CHECK(sent(inside, "host") == std::set{fmt::format("127.0.0.1:{}", outside.port())});
}

TEST_CASE("a big site starves a small one of neither renders nor triggers", "[sites]") {
  Origin big;
  Origin small;
  list_pages(big, 300);
  list_pages(small, 4);
  const Postgres postgres;
  Daemon daemon({"", postgres.url(), kOutsideWorkers, site("big", big)});
  daemon.await_metric("sitemap_created_total", 300);
  daemon.reload(site("big", big) + site("small", small));
  daemon.await_metric("sitemap_created_total", 304);

  json jobs = json::array();
  for (int turn = 0; turn < 4; ++turn) jobs.push_back(daemon.lease(1).at(0));
  CHECK(jobs_of(jobs, small) == 2);
  const json rest = daemon.lease(300);
  CHECK(rest.size() == 300);
  for (const json& batch : {jobs, rest}) {
    for (const json& job : batch) daemon.complete(job, kPage);
  }

  // At the default of five triggers a second, the big site's take a minute.
  daemon.post("/v1/invalidations", {{"prefix", big.url("/")}});
  jobs = daemon.await_jobs(1);
  daemon.post("/v1/invalidations", {{"prefix", small.url("/")}});
  while (jobs_of(jobs, small) < 4) {
    for (const json& job : daemon.await_jobs(1)) jobs.push_back(job);
  }
  CHECK(jobs_of(jobs, big) < 100);
}

TEST_CASE("one site's outage slows no other site's renders", "[sites]") {
  Origin down;
  Origin up;
  list_pages(down, 40);
  list_pages(up, 40);
  const Postgres postgres;
  const Daemon daemon({"", postgres.url(), kOutsideWorkers, site("down", down) + site("up", up)});
  daemon.await_metric("sitemap_created_total", 80);
  for (const json& job : daemon.lease(20))
    daemon.complete(job, kPage, jobs_of(json::array({job}), down) > 0 ? 503 : 200);
  const json jobs = daemon.lease(100);
  CHECK(jobs_of(jobs, up) == 30);
  CHECK(jobs_of(jobs, down) <= 1);
}

TEST_CASE("a site keeps its pages when it gets a name, and for a while when it is removed", "[sites]") {
  Origin shop;
  Origin docs;
  list_pages(shop, 1);
  list_pages(docs, 1);
  const Postgres postgres;
  Daemon daemon({"", postgres.url(), kOutsideWorkers, fmt::format("site.origins = ['{}']", shop.url())});
  daemon.complete(daemon.await_jobs(1)[0], kPage);
  const auto served = [&] { return daemon.page(shop.url("/p/0")).header("x-prerenderd-cache") == "hit"; };

  daemon.reload(site("shop", shop) + site("docs", docs));
  daemon.complete(daemon.await_jobs(1)[0], kPage);
  CHECK(served());
  daemon.store(shop.url("/p/0"), kPage);

  const auto walks = [&] { return daemon.metric(R"(sitemap_walks_total{outcome="complete"})"); };
  const auto remove_shop = [&](const std::string& before) {
    const double walked = walks();
    daemon.reload(before + site("docs", docs));
    daemon.post("/v1/sitemaps/walk");
    REQUIRE(eventually([&] { return walks() > walked; }));
    CHECK(daemon.page(shop.url("/p/0")).header("x-prerender-reject-reason") == "ignored-domain");
  };
  remove_shop("");
  daemon.reload(site("shop", shop) + site("docs", docs));
  CHECK(served());

  remove_shop("render.retire_after = '1s'\n");
  CHECK(eventually([&] { return daemon.status()["targets"]["all"] == 1; }));
  daemon.reload(site("shop", shop) + site("docs", docs));
  CHECK(jobs_of(daemon.await_jobs(1), shop) == 1);
}

TEST_CASE("a hundred sites are walked, and take turns", "[sites]") {
  Origin host;
  host.on("/sitemap.xml", [](const Origin::Request& request) {
    const auto name = http::header(request.headers, "host");
    return Origin::Reply{.body = fmt::format("http://{0}/a\nhttp://{0}/b\n", name), .type = "text/plain"};
  });
  std::string config;
  for (int n = 0; n < 100; ++n)
    config += fmt::format(
        "[[sites]]\nname = 's{0}'\norigins = ['http://s{0}.localhost:{1}']\nconnect_to = '127.0.0.1'\n", n,
        host.port());
  const Postgres postgres;
  const Daemon daemon({"", postgres.url(), kOutsideWorkers, config});
  daemon.await_metric("sitemap_created_total", 200);
  std::set<std::string> hosts;
  for (int round = 0; round < 10; ++round) {
    for (const json& job : daemon.lease(10)) {
      const std::string url = job["url"];
      hosts.insert(url.substr(0, url.rfind('/')));
    }
  }
  CHECK(hosts.size() == 100);
}

}  // namespace
