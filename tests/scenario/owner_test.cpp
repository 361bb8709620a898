#include <fmt/format.h>

#include <set>

#include "scheduler/url/file_name.h"
#include "scheduler/url/url.h"
#include "support/catch.h"
#include "support/command.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/wait.h"

using namespace prerenderd::test;
using nlohmann::json;
using prerenderd::percent_encode;

namespace {

using Paths = std::set<std::string>;

const std::string kText = "<p>" + std::string(300, 'x') + "</p>";
const prerenderd::http::Headers kBingbot{{"user-agent", "Mozilla/5.0 (compatible; bingbot/2.0)"}};

// A page with no flaw, but for those in `more`.
std::string sound(const std::string& path, const std::string& more = "", const std::string& title = "") {
  return fmt::format(
      R"(<title>{}</title><meta name=description content=d><link rel=canonical href="{}"><h1>h</h1>{}{})",
      title.empty() ? "Page " + path : title, path, kText, more);
}

// A daemon whose pages the test renders itself.
struct Owned {
  void start(const std::vector<std::string>& listed, const std::string& config = "") {
    origin.list(listed);
    daemon.emplace(DaemonOptions{origin.url(),
                                 postgres.url(),
                                 {"render.engine=none", "render.warm_rate=1000", "probe.interval=0s",
                                  "serve.on_miss=origin", "serve.discovered.rate_per_second=1000"},
                                 config});
    for (const json& job : daemon->await_jobs(listed.size())) jobs[path_of(job)] = job;
  }
  std::string path_of(const json& item) const {
    return item["url"].get<std::string>().substr(origin.url().size());
  }
  Paths paths(const json& items) const {
    Paths found;
    for (const json& item : items) CHECK(found.insert(path_of(item)).second);
    return found;
  }
  Paths pages(const std::string& query) const { return paths(daemon->get("/v1/pages?" + query)["pages"]); }
  Ran command(std::vector<std::string> words) const {
    words.insert(words.end(), {"--admin", daemon->admin_url()});
    return run(words);
  }

  Origin origin;
  Postgres postgres;
  std::optional<Daemon> daemon;
  std::map<std::string, json> jobs;
};

}  // namespace

TEST_CASE_METHOD(Owned, "the audit finds each flaw, and only on the page that has it", "[owner]") {
  const std::map<std::string, std::string> html{
      {"/sound",
       sound("/sound",
             R"(<a href="/twin1?utm_source=a">a</a><script type="application/ld+json">{}</script>)")},
      {"/twin1", sound("/twin1", "", "Tea &amp; cups")},
      {"/twin2", sound("/twin2", "", " Tea &#38; cups")},
      {"/copy", sound("/sound")},
      {"/bare", "<svg><title>A drawing</title></svg>Little"},
      {"/hidden", "<meta name=robots content=noindex>Little"},
      {"/data", sound("/data", R"(<script type="application/ld+json">{"a": </script>)")},
      {"/large", sound("/large", "<style>" + std::string(2UL << 20, ' ') + "</style>Late")},
      {"/links", sound("/links", R"(<a href="gone?a=1&amp;b=2">a</a>)")}};
  std::vector<std::string> listed{"/gone?a=1&b=2", "/moved"};
  for (const auto& [path, text] : html) listed.push_back(path);
  start(listed);
  daemon->complete(jobs["/sound"], html.at("/sound"));
  CHECK(command({"audit"}).status == 0);
  daemon->complete(jobs["/copy"], html.at("/copy"));
  CHECK(command({"audit"}).status == 1);
  CHECK(command({"audit", "--fail-on", "error"}).status == 0);
  for (const auto& [path, text] : html) {
    if (path != "/sound" && path != "/copy") daemon->complete(jobs[path], text);
  }
  daemon->complete(jobs["/gone?a=1&b=2"], "Gone", 404);
  daemon->complete(jobs["/moved"], "", 301, {{"location", origin.url("/sound")}});

  const std::map<std::string, Paths> expected{{"duplicate_title", {"/twin1", "/twin2"}},
                                              {"canonical_elsewhere", {"/copy"}},
                                              {"missing_title", {"/bare"}},
                                              {"missing_description", {"/bare"}},
                                              {"missing_h1", {"/bare"}},
                                              {"missing_canonical", {"/bare"}},
                                              {"thin_content", {"/bare"}},
                                              {"listed_noindex", {"/hidden"}},
                                              {"invalid_json_ld", {"/data"}},
                                              {"too_large", {"/large"}},
                                              {"broken_link", {"/links"}},
                                              {"listed_gone", {"/gone?a=1&b=2"}},
                                              {"listed_redirect", {"/moved"}}};
  const json findings = daemon->get("/v1/audit")["findings"];
  std::map<std::string, Paths> found;
  for (const json& finding : findings) {
    const std::string kind = finding["kind"];
    found[kind] = pages("finding=" + kind);
    CHECK(finding["pages"] == found[kind].size());
  }
  CHECK(found == expected);
  CHECK(command({"audit", "--fail-on", "error"}).status == 1);
  CHECK(command({"audit"}).says(origin.url("/twin2")));
  CHECK(command({"explain", origin.url("/links")}).says(origin.url("/gone?a=1&b=2")));
  CHECK(command({"explain", origin.url("/moved")}).says("status 301 (Location: " + origin.url("/sound")));

  daemon->store(origin.url("/twin2"), sound("/twin2"));
  CHECK(pages("finding=duplicate_title").empty());

  // This is what the migration leaves of a snapshot that an older version stored.
  postgres.connection().script(
      "DELETE FROM audits; INSERT INTO unaudited (target_id) SELECT target_id FROM snapshots");
  CHECK(daemon->get("/v1/audit")["findings"].size() == findings.size() - 1);
  CHECK(daemon->lease().empty());
}

TEST_CASE("the audit knows when an app leaves its shell's title", "[owner]") {
  Origin origin;
  origin.list({"/left", "/set"});
  const Origin::Reply shell{
      .body =
          "<title>App</title><body><script>document.body.append('Text of ' + location.pathname);"
          "if (location.pathname == '/set') document.title = 'Set'</script>"};
  origin.set("/left", shell);
  origin.set("/set", shell);
  Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), {"render.warm_rate=100"}});
  daemon.await_metric(kStored, 2);
  const json found = daemon.get("/v1/pages?finding=shell_title")["pages"];
  REQUIRE(found.size() == 1);
  CHECK(found[0]["url"] == origin.url("/left"));
}

TEST_CASE_METHOD(Owned, "pages are listed by state, prefix and reason, a few at a time", "[owner]") {
  start({"/a/1", "/a/2", "/b/1", "/b/2", "/b/3"});
  for (const char* path : {"/a/1", "/a/2", "/b/1"}) daemon->complete(jobs[path], sound(path));
  daemon->post("/v1/leases/results", {{"results", {{{"lease", jobs["/b/2"]["lease"]}, {"error", "no"}}}}});
  daemon->post("/v1/pause");
  daemon->post("/v1/invalidations", {{"prefix", "/a/2"}});
  CHECK(pages("state=current") == Paths{"/a/1", "/b/1"});
  CHECK(pages("state=outdated") == Paths{"/a/2"});
  CHECK(pages("state=failing") == Paths{"/b/2"});
  CHECK(pages("state=unrendered") == Paths{"/b/2", "/b/3"});
  CHECK(pages("state=unverified&prefix=" + origin.url("/b/") + "&limit=5") == Paths{"/b/1"});
  CHECK(pages("because=not%20been%20RENDERED&site=default") == Paths{"/b/2", "/b/3"});
  CHECK(command({"pages", "--state", "failing"}).says("the worker says: no"));
  CHECK(command({"explain", origin.url("/b/3")})
            .says("rendering is paused, so crawlers get the origin's answer"));
  CHECK(command({"explain", "https://other.example/"}).says("crawlers get 504"));
  for (const char* query : {"state=x", "finding=x", "limit=0", "after=x", "prefix=x"})
    CHECK(daemon->call("GET", std::string("/v1/pages?") + query).status == 400);
  CHECK(daemon->call("GET", "/v1/pages?site=x").status == 404);

  // With this many, rare matches lie beyond the targets that are read first.
  postgres.connection().query(R"(
    INSERT INTO targets (id, url, due_at, listed)
    SELECT -9e18 + n, $1 || n, now() + interval '1 day', true FROM generate_series(1, 4000) n)",
                              {origin.url("/c/")});
  CHECK(pages("state=current") == Paths{"/a/1", "/b/1"});
  const auto listed = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {"pages", "--json", "--limit", "0"});
    return paths(json::parse(command(words).text)["pages"]).size();
  };
  CHECK(listed({}) == 4005);
  CHECK(listed({"--because", "not been rendered", "--prefix", "/b/"}) == 2);
}

TEST_CASE_METHOD(Owned, "what crawlers got is recorded, and people are not", "[owner]") {
  origin.set("/stray", {.body = "Stray"});
  start({"/a", "/b", "/c"});
  for (const auto& [path, job] : jobs) daemon->complete(job, sound(path));
  constexpr int kFlood = 500;
  for (int i = 0; i < kFlood; ++i) daemon->page(origin.url("/a"));
  daemon->page(origin.url("/c"), {{"user-agent", "Mozilla/5.0 Firefox/140.0"}});
  daemon->page(origin.url("/b"), kBingbot);
  daemon->page(origin.url("/stray"), kBingbot);
  REQUIRE(eventually([&] { return daemon->get("/v1/crawls?crawler=bing")["crawls"].size() == 2; }));

  const json stray = daemon->get("/v1/crawls?url=" + percent_encode(origin.url("/stray")))["crawls"];
  REQUIRE(stray.size() == 1);
  CHECK(stray[0]["status"] == 200);
  CHECK(stray[0]["answer"] == "origin");
  const json report = daemon->get("/v1/crawlers");
  CHECK(path_of(report["most_requested"][0]) == "/a");
  CHECK(report["most_requested"][0]["requests"] == kFlood);
  CHECK(paths(report["unlisted"]) == Paths{"/stray"});
  CHECK(postgres.number("SELECT sum(requests) FROM crawl_days WHERE crawler = 'google'") == kFlood);
  CHECK(pages("unfetched_by=google") == Paths{"/b", "/c"});
  CHECK(pages("unfetched_by=any") == Paths{"/c"});
  daemon->await_metric(R"(site_crawls_total{result="hit",site="default"})", kFlood + 1);
  CHECK(command({"crawls"}).says("Listed, but never fetched\n  " + origin.url("/c")));
  const json first = daemon->get("/v1/crawls?crawler=bing&limit=1");
  CHECK(paths(daemon->get("/v1/crawls?crawler=bing&after=" + first["next"].get<std::string>())["crawls"]) ==
        Paths{"/b"});

  postgres.connection().query("UPDATE crawls SET at = at - interval '31 days' WHERE crawler = 'google'");
  CHECK(eventually([&] { return daemon->get("/v1/crawls")["crawls"].size() == 2; }));
  CHECK(pages("unfetched_by=google") == Paths{"/b", "/c"});
}

TEST_CASE_METHOD(Owned, "a removal lasts through walks, requests and renders until it is undone", "[owner]") {
  origin.otherwise([](const Origin::Request& request) {
    return Origin::Reply{request.target == "/robots.txt" ? 404 : 200, "Secret"};
  });
  start({"/a", "/ab", "/old/1", "/old/2"});
  const Daemon other({origin.url(), postgres.url(), {"render.engine=none", "roles=serve"}});
  for (const char* path : {"/a", "/ab", "/old/1"}) daemon->complete(jobs[path], sound(path));
  for (const Daemon* node : {&std::as_const(*daemon), &other})
    CHECK(node->page(origin.url("/a")).status == 200);

  CHECK(command({"remove", origin.url("/a?utm_source=x")}).says("--undo 1"));
  CHECK(daemon->page(origin.url("/a")).status == 410);
  CHECK(eventually([&] { return other.page(origin.url("/a")).status == 410; }));
  CHECK(command({"remove", "--prefix", "/old/"}).status == 0);
  CHECK(daemon->complete(jobs["/old/2"], "Secret")["accepted"] == 0);
  CHECK(postgres.number("SELECT count(*) FROM snapshots") == 1);
  CHECK(daemon->lease().empty());

  origin.list({"/a", "/ab", "/old/1", "/old/2", "/old/3"});
  daemon->post("/v1/sitemaps/walk");
  daemon->post("/v1/refresh", {{"urls", {origin.url("/a")}}});
  for (const json& job : daemon->await_jobs(2)) daemon->complete(job, "Secret");
  for (const char* path : {"/a", "/old/1", "/old/3", "/old/unknown"}) {
    const Fetched answer = other.page(origin.url(path));
    CHECK(answer.status == 410);
    CHECK(answer.body.empty());
  }
  CHECK(other.page(origin.url("/ab")).status == 200);
  CHECK(postgres.number("SELECT count(*) FROM snapshots") == 1);
  CHECK(pages("state=removed") == Paths{"/a", "/old/1", "/old/2", "/old/3"});
  CHECK(command({"explain", origin.url("/a")}).says("crawlers get 410"));
  CHECK(postgres.number("SELECT count(*) FROM feed") == 2);

  CHECK(command({"remove", "--undo", "1"}).status == 0);
  daemon->complete(daemon->await_jobs(1)[0], "Back");
  CHECK(daemon->page(origin.url("/a")).has("Back"));
  CHECK(daemon->page(origin.url("/old/1")).status == 410);
  CHECK(command({"remove", "--undo", "1"}).status == 1);
  CHECK(daemon->call("POST", "/v1/removals", json::object()).status == 400);
}

TEST_CASE_METHOD(Owned, "export writes each good page within the folder", "[owner]") {
  start({"/", "/p/1", "/p/1/", "/p/1?a=b", "/caf%C3%A9.html", "/..%2F..%2Fout", "/gone", "/linked/x"});
  for (const auto& [path, job] : jobs)
    daemon->complete(job, sound(path, "<p>At " + path, "A [b]"), path == "/gone" ? 404 : 200);
  const Scratch scratch;
  const std::filesystem::path site = scratch.path() / "a" / "site";
  std::filesystem::create_directories(site);
  std::filesystem::create_directory_symlink(scratch.path(), site / "linked");
  const Ran ran = command({"export", site});
  CHECK(ran.says("site: 6. Skipped, with no good snapshot: 1. Failed: 1."));
  CHECK(ran.status == 1);
  CHECK(read_file(site / "index.html") == daemon->page(origin.url("/")).body);
  CHECK(mentions(read_file(site / "café.html"), "At /caf"));
  int files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(scratch.path())) {
    if (!entry.is_regular_file()) continue;
    CHECK(entry.path().string().starts_with(site.string() + "/"));
    ++files;
  }
  CHECK(files == 6);

  CHECK(command({"export", scratch.path() / "md", "--format", "markdown"}).status == 0);
  CHECK(mentions(read_file(scratch.path() / "md/linked/x/index.md"), "# h\n"));
  CHECK(mentions(read_file(scratch.path() / "md/llms.txt"), "- [A \\[b\\]](caf%C3%A9.md)\n"));
}

TEST_CASE("no URL gives a file name with a special part", "[owner]") {
  const std::string path =
      GENERATE(as<std::string>(), "/%2e%2e/%2E%2E/x", "//etc//x", "/a%00b", "/a%5C..", "/.git/x", "/.html",
               "/%FF", "/" + std::string(5000, 'a'), "/?/../../x", "/#!/../x");
  const std::filesystem::path name = prerenderd::file_name_of("https://a.example" + path, "html");
  INFO(name);
  CHECK(name.is_relative());
  for (const std::string part : name) {
    CHECK(!part.starts_with('.'));
    CHECK(part.size() < 255);
    CHECK(part.find_first_of(std::string("\\\0", 2)) == std::string::npos);
  }
}

TEST_CASE("no folder of an export has the name of a file", "[owner]") {
  using prerenderd::file_name_of;
  CHECK(file_name_of("https://a.example/about.html", "html") == "about.html");
  CHECK(file_name_of("https://a.example/about.html/x", "html") == "about%2Ehtml/x/index.html");
  CHECK(file_name_of("https://a.example/index.md", "md") == "index%2Emd/index.md");
  CHECK(file_name_of("https://a.example/llms.txt", "md") == "llms%2Etxt/index.md");
}
