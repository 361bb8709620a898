#include <set>

#include "scheduler/markdown/markdown.h"
#include "support/catch.h"
#include "support/served_site.h"
#include "support/wire.h"

namespace prerenderd::test {
namespace {

const http::Headers::value_type kWantsMarkdown{"accept", "text/markdown, text/html, */*"};

TEST_CASE("no shared cache may keep a snapshot, and every answer has an id", "[serve]") {
  const ServedSite site;
  site.store("/p", "page");
  site.daemon.store(site.origin.url("/old"), "", 301, {{"location", "/new"}});
  site.daemon.store(site.origin.url("/gone"), ServedSite::html("gone"), 404);
  auto waiting = std::async(std::launch::async, [&] { return site.page("/new"); });
  const nlohmann::json snapshot{{"device", "desktop"}, {"status", 200}, {"html", ServedSite::html("new")}};
  const nlohmann::json result{{"lease", site.daemon.await_jobs(1)[0]["lease"]},
                              {"snapshots", nlohmann::json::array({snapshot})}};
  site.daemon.post("/v1/leases/results", {{"results", nlohmann::json::array({result})}});
  const Fetched rendered = waiting.get();
  CHECK(ServedSite::summary(rendered) == "200 rendered new");

  const Fetched hit = site.page("/p");
  std::set<std::string> ids{site.daemon.page("no-url").header("x-prerender-requestid"), ""};
  for (const Fetched& answer :
       {hit, rendered, site.page("/p", {kWantsMarkdown}), site.page("/old"), site.page("/gone"),
        site.page("/p", {{"if-none-match", hit.header("etag")}})}) {
    CAPTURE(answer.status);
    CHECK(answer.header("cache-control") == "private, no-cache");
    CHECK(answer.header("vary") == "Accept, Accept-Encoding, User-Agent");
    ids.insert(answer.header("x-prerender-requestid"));
  }
  CHECK(ids.size() == 8);
}

TEST_CASE("Markdown is made from the snapshot, held in memory, and follows it", "[serve]") {
  const ServedSite site;
  site.store("/p", "first");
  const Fetched html = site.page("/p");
  const double before = site.daemon.metric("memory_cache_bytes");
  const Fetched markdown = site.page("/p", {kWantsMarkdown});
  CHECK(markdown.body == fmt::format("---\ncanonical: \"{}\"\n---\n\n# first\n", site.origin.url("/p")));
  CHECK(markdown.header("content-type") == "text/markdown; charset=utf-8");
  CHECK(markdown.header("x-markdown-tokens") == std::to_string(estimate_tokens(markdown.body)));
  CHECK(markdown.header("x-prerenderd-cache") == "hit");
  CHECK(site.daemon.metric("memory_cache_bytes") > before + static_cast<double>(markdown.body.size()));
  CHECK(site.page("/p", {{"accept", "text/html, text/markdown"}}).body == html.body);

  const auto revalidate = [&](const Fetched& held) {
    return site.page("/p", {kWantsMarkdown, {"if-none-match", held.header("etag")}}).status;
  };
  CHECK(revalidate(markdown) == 304);
  CHECK(revalidate(html) == 200);
  CHECK(site.page("/p", {{"if-none-match", markdown.header("etag")}}).status == 200);
  site.store("/p", "second");
  CHECK(revalidate(markdown) == 200);
  CHECK(site.page("/p", {kWantsMarkdown}).has("# second"));

  site.daemon.store(site.origin.url("/old"), "", 301, {{"location", "/p"}});
  const Fetched moved = site.page("/old", {kWantsMarkdown});
  CHECK(moved.status == 301);
  CHECK(moved.header("location") == "/p");
  CHECK(moved.body.empty());
}

TEST_CASE("with X-Prerenderd-Origin the request's own path names the page", "[serve]") {
  const ServedSite site({"serve.decode=always"});
  Wire wire(ServedSite::port_of(site.daemon.serve_url()));
  const auto ask = [&](const std::string& target, const std::string& origin) {
    return wire.get(target, "X-Prerenderd-Origin: " + origin + "\r\n").answer();
  };
  for (const std::string path :
       {"/", "/a%2Fb?x=%26", "//double", "/recache", "/render?url=x", "/https://a.test/"}) {
    site.store(path, path);
    CHECK(ask(path, site.origin.url()).body == ServedSite::html(path));
  }
  CHECK(ask("/", "https://other.example")["x-prerender-reject-reason"] == "ignored-domain");
  CHECK(ask("/double", site.origin.url("/private/.."))["x-prerender-reject-reason"] == "url-invalid");
}

}  // namespace
}  // namespace prerenderd::test
