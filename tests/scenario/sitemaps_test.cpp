#include <fmt/format.h>

#include <atomic>

#include "scheduler/base/gzip.h"
#include "support/catch.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"
#include "support/wait.h"

namespace prerenderd::test {
namespace {

using nlohmann::json;

struct Shop {
  // Pages `from` up to `to`. The first `moved` have `lastmod`, and the rest an old one.
  std::string pages(int from, int to, const std::string& lastmod = "", int moved = 0) const {
    std::string xml = "<urlset>";
    for (int page = from; page < to; ++page) {
      xml += fmt::format("<url><loc>{}</loc><lastmod>{}</lastmod></url>\n", url(page),
                         page < moved ? lastmod : "2020-01-01");
    }
    return xml + "</urlset>";
  }
  std::string url(int page) const { return origin.url(fmt::format("/p/{}", page)); }
  void index(const std::string& path, const std::vector<std::string>& children) {
    std::string xml = "<sitemapindex>";
    for (const std::string& child : children) xml += "<sitemap><loc>" + child + "</loc></sitemap>";
    origin.set(path, {.body = xml + "</sitemapindex>"});
  }

  void start(std::vector<std::string> settings = {}) {
    settings.insert(settings.begin(),
                    {"render.engine=none", "render.warm_rate=0", "probe.rate_per_second=1000"});
    daemon.emplace(DaemonOptions{origin.url(), postgres.url(), std::move(settings)});
  }
  json status() const { return daemon->get("/v1/status")["walk"]; }
  json finished() const {
    json walk;
    REQUIRE(eventually([&] { return (walk = status())["state"] == "idle" && !walk["outcome"].is_null(); }));
    return walk;
  }
  json walk() const {
    daemon->post("/v1/sitemaps/walk");
    return finished();
  }
  std::int64_t count(const std::string& condition) {
    return postgres.number("SELECT count(*) FROM targets WHERE " + condition);
  }
  // Changes whenever a row is written.
  std::int64_t versions() { return postgres.number("SELECT sum(xmin::text::bigint) FROM targets"); }
  void render(std::size_t jobs, const std::string& text) const {
    for (const json& job : daemon->await_jobs(jobs))
      daemon->complete(job, "<html><body>" + text + "</body></html>");
  }

  Origin origin;
  Postgres postgres;
  std::optional<Daemon> daemon;
};

bool says(const json& text, std::string_view part) {
  return text.is_string() && text.get<std::string>().find(part) != std::string::npos;
}

TEST_CASE_METHOD(Shop, "A walk follows robots.txt, indexes and redirects, and caps the fast path",
                 "[sitemaps]") {
  origin.set("/robots.txt", {.body = "Sitemap: /index.xml\nSitemap: /list.txt\n"});
  index("/index.xml", {"/a.xml.gz", "/nested.xml"});
  index("/nested.xml", {"/back", "/b.xml", "/index.xml"});
  origin.set("/back", {.status = 301, .headers = {{"location", "/nested.xml"}}});
  origin.set("/a.xml.gz", {.body = gzip(gzip(pages(0, 20))), .headers = {{"content-encoding", "gzip"}}});
  origin.set("/b.xml", {.body = pages(15, 40)});
  origin.set("/list.txt", {.body = url(40) + "?utm_source=x\nhttps://elsewhere.example/\n"});
  start({"sitemap.new_targets.max_per_walk=30", "sitemap.new_targets.window=10m", "render.interval=365d"});

  json result = finished();
  CHECK(result["outcome"] == "complete");
  CHECK(result["sitemaps"] == 5);
  CHECK(result["created"] == 41);
  CHECK(result["created_soon"] == 30);
  CHECK(result["skipped"] == 1);
  CHECK(count("due_at < now() + '10 min'") >= 30);
  CHECK(count("due_at > now() + '10 min'") >= 10);
  CHECK(daemon->target(url(40))["listed"] == true);
  CHECK(daemon->metric("sitemap_created_soon_total") == 30);
  CHECK(
      eventually([&] { return says(daemon->log(), "created 41, created soon 30, unlisted 0, skipped 1"); }));

  origin.set("/b.xml", {.body = pages(15, 50)});
  result = walk();
  CHECK(result["created"] == 9);
  CHECK(result["created_soon"] == 0);
}

TEST_CASE_METHOD(Shop, "Later walks are conditional, and write no target unless something is new",
                 "[sitemaps]") {
  origin.on("/sitemap.xml", [&](const Origin::Request& request) {
    if (http::header(request.headers, "if-none-match") == "\"1\"") return Origin::Reply{.status = 304};
    return Origin::Reply{.body = pages(0, 10), .headers = {{"etag", "\"1\""}}};
  });
  const auto conditional = [&] {
    return !http::header(origin.requests("/sitemap.xml").back().headers, "if-none-match").empty();
  };
  start({"sitemap.new_targets.window=0s", "render.interval=365d"});
  finished();
  const std::int64_t before = versions();

  CHECK(walk()["urls"] == 10);
  CHECK(conditional());
  postgres.connection().query("UPDATE sitemaps SET read_at = read_at - interval '25 hours'");
  CHECK(walk()["outcome"] == "complete");
  CHECK_FALSE(conditional());
  CHECK(versions() == before);

  daemon->reload("[[routes]]\npath = '^/p/3$'\nexclude = true\n");
  CHECK(eventually([&] { return status()["unlisted"] == 1; }));
  CHECK(daemon->target(url(2))["listed"] == true);
}

TEST_CASE_METHOD(Shop, "A robots.txt that is refused, or is a web page, unlists nothing", "[sitemaps]") {
  origin.set("/robots.txt", {.body = "Sitemap: /sitemap.xml\nSitemap: /more.xml\n"});
  origin.set("/sitemap.xml", {.body = pages(0, 10)});
  origin.set("/more.xml", {.body = pages(10, 12)});
  start();
  CHECK(finished()["urls"] == 12);
  for (const Origin::Reply& blocked :
       {Origin::Reply{.status = 403}, Origin::Reply{.body = "<html>Are you human?"}}) {
    origin.set("/robots.txt", blocked);
    const json result = walk();
    CHECK((result["outcome"] == "incomplete" && result["unlisted"] == 0));
  }
  origin.set("/robots.txt", {.status = 404});
  CHECK(walk()["unlisted"] == 2);
}

TEST_CASE_METHOD(Shop, "Only a complete walk unlists, and a sudden loss is held", "[sitemaps]") {
  index("/sitemap.xml", {"/a.xml", "/b.xml"});
  origin.set("/a.xml", {.body = pages(0, 10)});
  origin.set("/b.xml", {.body = pages(10, 20)});
  start({"sitemap.new_targets.window=0s", "render.interval=365d"});
  finished();
  const std::int64_t before = versions();

  origin.set("/a.xml", {.body = pages(0, 2)});
  origin.set("/b.xml", {.body = pages(2, 20)});
  CHECK(walk()["held"].empty());

  origin.set("/a.xml", {.body = pages(1, 2)});
  const std::string whole = pages(2, 20);
  const Origin::Reply cut{
      .body = whole.substr(0, 200),
      .headers = {{"content-length", std::to_string(whole.size())}, {"connection", "close"}}};
  for (const Origin::Reply& broken :
       {Origin::Reply{.status = 500}, Origin::Reply{.body = "<html></html>"}, cut}) {
    origin.set("/b.xml", broken);
    const json result = walk();
    CHECK(result["outcome"] == "incomplete");
    CHECK(says(result["message"], "/b.xml"));
  }
  CHECK(versions() == before);

  origin.set("/b.xml", {.body = pages(2, 5)});
  const json held = walk()["held"];
  REQUIRE_FALSE(held.empty());
  CHECK(count("listed") == 20);

  postgres.connection().query("UPDATE sitemaps SET held_since = held_since - interval '25 hours'");
  const json believed = walk();
  CHECK(believed["unlisted"] == 16);
  CHECK(believed["held"].empty());
  CHECK(daemon->target(url(0))["listed"] == false);
  CHECK(count("NOT listed AND due_at < now() + '1 min'") == 16);
}

TEST_CASE_METHOD(Shop, "A moved lastmod renders a page, but the time of generation does not", "[sitemaps]") {
  origin.set("/sitemap.xml", {.body = pages(0, 20)});
  start({"sitemap.new_targets.window=10ms", "probe.trigger.rate_per_second=1000"});
  finished();
  render(20, "first");

  origin.set("/sitemap.xml", {.body = pages(0, 20, "2021-01-01", 1)});
  walk();
  const json job = daemon->await_jobs(1)[0];
  CHECK(job["url"] == url(0));
  daemon->complete(job, "<html><body>second</body></html>");

  const std::string followed = R"(sitemap_hints_total{outcome="followed"})";
  origin.set("/sitemap.xml", {.body = pages(0, 20, "2022-01-01", 20)});
  walk();
  CHECK(daemon->metric(followed) == 9);

  SECTION("if the sample changed, the rest follow") {
    render(8, "third");
    walk();
    CHECK(daemon->metric(followed) == 21);
    render(12, "third");
  }
  SECTION("if it is stamped again, nothing does") {
    render(8, "first");
    const std::int64_t before = versions();
    for (const char* stamp : {"2022-01-02", "2022-01-03"}) {
      origin.set("/sitemap.xml", {.body = pages(0, 20, stamp, 20)});
      walk();
    }
    CHECK(daemon->metric(R"(sitemap_hints_total{outcome="ignored"})") == 40);
    CHECK(versions() == before);
  }
}

TEST_CASE_METHOD(Shop, "A walk waits out pushback, and contacts no private host that is not configured",
                 "[sitemaps]") {
  const Origin other;
  std::atomic<int> asked = 0;
  index("/sitemap.xml", {other.url("/a.xml"), "/away", "/busy.xml"});
  origin.set("/away", {.status = 302, .headers = {{"location", other.url("/b.xml")}}});
  origin.on("/busy.xml", [&](const Origin::Request&) {
    if (asked++ == 0) return Origin::Reply{.status = 429, .headers = {{"retry-after", "1"}}};
    return Origin::Reply{.body =
                             "https://www.elsewhere.example/a\nhttps://www.elsewhere.example/b\n" + url(0)};
  });
  start();

  const json result = finished();
  CHECK(result["outcome"] == "incomplete");
  CHECK(says(result["message"], "private address"));
  CHECK(says(result["warning"], "2 of 3 URLs are outside site.origins"));
  CHECK(result["created"] == 1);
  CHECK(other.requests().empty());
  const auto requests = origin.requests("/busy.xml");
  REQUIRE(requests.size() == 2);
  CHECK(requests[1].at - requests[0].at >= 1s);
}

TEST_CASE_METHOD(Shop, "A failed walk, and one cut by a crash, are repeated unasked", "[sitemaps]") {
  start({"sitemap.interval=1s", "sitemap.follow_links=never"});
  daemon->await_metric(R"(sitemap_walks_total{outcome="failed"})", 1);
  CHECK(says(status()["message"], "sitemap.urls"));

  origin.set("/a.xml", {.body = pages(0, 10)});
  origin.set("/b.xml", {.delay = 1h});
  index("/sitemap.xml", {"/a.xml", "/b.xml"});
  REQUIRE(eventually([&] { return status()["created"] == 10 && !origin.requests("/b.xml").empty(); }));
  CHECK(status()["state"] == "walking");
  daemon->kill();

  origin.set("/b.xml", {.body = pages(10, 15)});
  postgres.connection().query("UPDATE singletons SET expires_at = now()");  // spares the wait for the lease
  daemon->start();
  daemon->await_metric(R"(sitemap_walks_total{outcome="complete"})", 1);
  CHECK(daemon->metric("sitemap_created_total") == 5);
  CHECK(count("listed") == 15);
}

TEST_CASE_METHOD(Shop, "`prerenderd sitemap` prints locations, and its status says how the read went",
                 "[sitemaps]") {
  const auto run = [](std::vector<std::string> arguments, int status, const std::string& out,
                      const char* err) {
    arguments.insert(arguments.begin(), {PRERENDERD_BINARY, "sitemap"});
    const Program program(std::move(arguments));
    CHECK(program.wait() == status);
    CHECK(program.out() == out);
    CHECK(says(program.err(), err));
  };
  const std::string folder = PRERENDERD_SOURCE_DIR "/tests/unit/sitemap/untidy/";
  const std::string both = "https://shop.example/a\nhttps://shop.example/b\n";
  run({folder + "relative.xml", "--base", "https://shop.example/"}, 0, both, "");
  run({folder + "cut-in-a-loc.xml"}, 3, both, "line 5");
  run({folder + "app-shell.xml"}, 1, "", "HTML");
  run({folder + "none.xml"}, 1, "", "none.xml");

  origin.set("/old", {.status = 308, .headers = {{"location", "/maps/index.xml"}}});
  index("/maps/index.xml", {"A b.xml"});
  run({origin.url("/old")}, 0, origin.url("/maps/A b.xml\n"), "");
  run({origin.url("/none")}, 1, "", "404");
}

}  // namespace
}  // namespace prerenderd::test
