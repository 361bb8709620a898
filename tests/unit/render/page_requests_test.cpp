#include "scheduler/base/headers.h"
#include "scheduler/render/asset_cache.h"
#include "scheduler/render/blocking.h"
#include "scheduler/render/directives.h"
#include "scheduler/render/itinerary.h"
#include "scheduler/render/recording.h"
#include "scheduler/render/traffic.h"
#include "support/catch.h"

namespace prerenderd {
namespace {

const std::string kPage = "https://shop.example/p/1";

Capture directed(const Directives& directives, Headers headers = {}) {
  Capture capture{.headers = std::move(headers), .html = "<p>"};
  apply_directives(capture, directives, kPage);
  return capture;
}

std::optional<Reuse> reuse(const std::string& path, Headers headers, bool own = true) {
  headers.emplace_back("content-type", "text/javascript; charset=utf-8");
  return reuse_of("https://shop.example" + path, own, headers);
}

}  // namespace

TEST_CASE("only safe headers are kept", "[render-rules]") {
  const Headers given{{"Link", "</a>; rel=canonical"}, {"set-cookie", "a=1"},
                      {"content-length", "5"},         {"transfer-encoding", "chunked"},
                      {"X-Robots-Tag", " noindex "},   {"x-robots-tag", "a\r\nset-cookie: b=2"},
                      {"location", "/first"},          {"location", "/second"},
                      {"link", std::string(5000, 'x')}};
  const Headers kept{{"location", "/first"}, {"x-robots-tag", "noindex"}, {"link", "</a>; rel=canonical"}};
  CHECK(safe_headers(given) == kept);
  CHECK(safe_headers(kept) == kept);
}

TEST_CASE("meta tags set the status and headers", "[render-rules]") {
  CHECK(directed({.status = "404"}).status == 404);
  for (const char* unusable : {"", "abc", "404x", "101", "999"}) {
    CHECK(directed({.status = unusable}).status == 200);
  }
  for (const int status : {202, 203, 204, 301, 304, 451, 503})
    CHECK(directed({.status = std::to_string(status)}).status == status);
  const Capture moved = directed({.status = "301", .headers = {"Location: ../new"}});
  CHECK(moved.status == 301);
  CHECK(moved.headers == Headers{{"location", "https://shop.example/new"}});
  CHECK(directed({.status = "301", .headers = {"Location: javascript:run()"}}).headers.empty());
  CHECK(directed({.headers = {"Location: /new", "no colon"}}).headers.empty());
  CHECK(directed({.headers = {"Content-Language: de"}}, {{"content-language", "en"}}).headers ==
        Headers{{"content-language", "de"}});
}

TEST_CASE("a document's answer decides whether there is a page", "[render-rules]") {
  const Headers html{{"content-type", "Text/HTML;charset=utf-8"}};
  CHECK(kind_of_document(200, html) == DocumentKind::page);
  CHECK(kind_of_document(404, html) == DocumentKind::page);
  CHECK(kind_of_document(503, html) == DocumentKind::status_only);
  CHECK(kind_of_document(404, {{"content-type", "text/plain"}}) == DocumentKind::status_only);
  CHECK(kind_of_document(308, {{"location", "/"}}) == DocumentKind::redirect);
  CHECK(kind_of_document(204, html) == DocumentKind::not_html);
  CHECK(kind_of_document(200, {html[0], {"content-disposition", "attachment"}}) == DocumentKind::not_html);
}

TEST_CASE("a router that tidies the address has not left the page", "[render-rules]") {
  CHECK(!router_left(kPage, kPage + "/?tab=2#reviews"));
  CHECK(!router_left("https://shop.example/index.html", "https://shop.example/#/"));
  CHECK(router_left(kPage, kPage + "-blue-kettle"));
}

TEST_CASE("trackers are blocked by domain, and the site never is one", "[render-rules]") {
  const std::vector<std::string> block{"image", "tracker"};
  const auto script = [&](const char* url, bool own = false) {
    return block_for(Resource::script, url, own, block);
  };
  CHECK(script("https://www.google-analytics.com/analytics.js") == Block::tracker);
  CHECK(script("https://www.googletagmanager.com/gtag/js?id=1") == Block::tracker);
  CHECK(script("https://www.googletagmanager.com/gtm.js?id=1") == Block::no);
  CHECK(script("https://nothotjar.com/hotjar.com") == Block::no);
  CHECK(script("https://www.hotjar.com/app.js", true) == Block::no);
  CHECK(block_for(Resource::image, kPage, true, block) == Block::type);
  CHECK(block_for(Resource::font, kPage, true, block) == Block::no);
  CHECK(block_for(Resource::beacon, kPage, true, {}) == Block::no);
}

TEST_CASE("only the host and port of a configured origin may be private", "[render-rules]") {
  const std::vector<std::string> origins{"https://shop.internal", "http://[::1]:8080"};
  CHECK(is_configured_endpoint(origins, "shop.internal", 443));
  CHECK(is_configured_endpoint(origins, "::1", 8080));
  CHECK(!is_configured_endpoint(origins, "shop.internal", 80));
  CHECK(!is_configured_endpoint(origins, "db.shop.internal", 443));
  CHECK(!is_configured_endpoint(origins, "::1", 80));
}

TEST_CASE("an asset is reused unasked only where a deploy would rename it", "[render-rules]") {
  const Headers::value_type minute{"cache-control", "public, max-age=60"};
  for (const char* path :
       {"/main.3f2a9c1b.js", "/index-BxT4k_9a.js", "/2.8b7c6d5e.chunk.js", "/app.js?v=8b7c6d5e"}) {
    CHECK(reuse(path, {minute}).value().fresh_for == 60s);
  }
  for (const char* path : {"/app.js", "/bootstrap5.min.js", "/ProductPage.js", "/app.js?v=2"}) {
    CHECK(!reuse(path, {minute}));
  }
  CHECK(reuse("/app.js", {minute}, false).value().fresh_for == 60s);
  CHECK(reuse("/app.js", {{"cache-control", "max-age=60, immutable"}, {"age", "45"}}).value().fresh_for ==
        15s);
  const Reuse tagged = reuse("/app.js", {minute, {"etag", "\"1\""}}).value();
  CHECK(tagged.fresh_for == 0s);
  CHECK(tagged.conditions == Headers{{"if-none-match", "\"1\""}});

  const Headers forbidding{{"cache-control", "no-store"},       {"cache-control", "private"},
                           {"cache-control", "no-cache"},       {"set-cookie", "a=1"},
                           {"vary", "Accept-Encoding, Cookie"}, {"content-type", "text/html"}};
  for (const auto& header : forbidding) CHECK(!reuse("/main.3f2a9c1b.js", {minute, header}));
}

TEST_CASE("the asset cache stays within its size", "[render-rules]") {
  const Instant now;
  const auto asset = std::make_shared<Asset>(Asset{{}, std::string(10'000, 'x'), {.fresh_for = 1min}});
  AssetCache cache(25'000);
  cache.put("a", asset, now);
  cache.put("b", asset, now);
  CHECK(cache.find("a", now + 59s).fresh_for == 1s);
  cache.put("c", asset, now);
  CHECK(!cache.find("b", now).asset);
  CHECK(cache.find("a", now + 1min).asset);
  CHECK(cache.find("a", now + 1min).fresh_for == 0s);
}

TEST_CASE("the browser may keep an asset only while it is fresh here", "[render-rules]") {
  const Headers given{{"content-type", "text/css"}, {"cache-control", "max-age=31536000"}, {"etag", "1"}};
  CHECK(with_lifetime(given, 90500ms) == Headers{given[0], {"cache-control", "max-age=90"}});
  CHECK(with_lifetime(given, 900ms) == Headers{given[0], {"cache-control", "no-store"}});
}

TEST_CASE("a redirect is followed only where it may lead back", "[render-rules]") {
  using enum Itinerary::Verdict;
  const Site site{.origins = {"https://shop.example"}};
  Itinerary way(site, kPage);
  const auto take = [&](int status, const std::string& to, bool sets_cookie = false) {
    return way.take({redirect_capture(status, {}, kPage, to).value(), to.starts_with('/'), sets_cookie});
  };
  SECTION("moved for good") {
    CHECK(take(301, "/new") == stop);
  }
  SECTION("there and back, until it is a circle") {
    for (int round = 0; round < 3; ++round) {
      CHECK(take(301, "/session", true) == follow);
      CHECK(take(302, "/p/1") == follow);
      CHECK(!way.departure());
    }
    CHECK(take(302, "/p/1") == circle);
  }
  SECTION("off the site") {
    CHECK(take(307, "/first") == follow);
    CHECK(take(301, "/second") == follow);
    CHECK(take(302, "https://other.example/") == stop);
    CHECK(way.departure()->status == 307);
  }
  SECTION("ever onwards") {
    int hops = 0;
    while (hops < 100 && take(302, "/on/" + std::to_string(hops)) == follow) ++hops;
    CHECK(hops == 6);
  }
}

TEST_CASE("recording keeps each request once", "[render-rules]") {
  Render render;
  for (int round = 0; round < 100; ++round) record_seen(render, {.url = kPage});
  CHECK(render.seen.size() == 1);
  CHECK(render.unwatched.empty());
  Render two_devices = render;
  two_devices.captures.emplace_back();
  record_seen(two_devices,
              {.url = kPage, .response_headers = {{"vary", "User-Agent"}}, .response_body = "small"});
  CHECK(!two_devices.unwatched.empty());
  record_seen(render, {.url = kPage + "2", .response_body = std::string(kMaxSourceBytes + 1, 'x')});
  CHECK(!render.unwatched.empty());
  CHECK(!is_recordable({{"content-type", "text/event-stream"}}));
}

TEST_CASE("other origins do not crowd out the site's own requests", "[render-rules]") {
  const int status = GENERATE(200, 500);
  Recording recording;
  for (int number = 0; number < 3000; ++number) {
    const auto id = std::to_string(number);
    const bool other = number < 2990;
    recording.send(id, {.url = kPage + id, .other_origin = other});
    recording.answer(id, status, {});
    recording.complete(id, "{}");
  }
  Render render;
  recording.add_to(render);
  const auto& list = status == 200 ? render.seen : render.failed;
  REQUIRE(list.size() == kMaxSourcesPerPage);
  CHECK(list[9].url == kPage + "2999");
  CHECK(list[10].other_origin);
  CHECK(!render.unwatched.empty());
}

TEST_CASE("a withheld request is awaited until the page hears of its failure, which is no fault",
          "[render-rules]") {
  Traffic traffic(Instant{});
  traffic.begin("1", {.kind = Traffic::Kind::data, .url = kPage, .own = true}, 1);
  traffic.withhold("1");
  CHECK(traffic.pending().size() == 1);
  traffic.fail("1", "net::ERR_FAILED", {});
  CHECK(traffic.pending().empty());
  CHECK_FALSE(traffic.failure());
}

TEST_CASE("requests that differ only in a header are two, unless that says who asks", "[render-rules]") {
  Recording recording;
  int count = 0;
  for (const auto& header :
       Headers{{"range", "0-9"}, {"range", "10-19"}, {"x-request-id", "1"}, {"x-request-id", "2"}}) {
    const std::string id = std::to_string(++count);
    recording.send(id, {.url = kPage, .request_headers = {header}});
    recording.answer(id, 200, {});
    recording.complete(id, "body");
  }
  Render render;
  recording.add_to(render);
  CHECK(render.seen.size() == 3);
}

TEST_CASE("a request failed unless a retry was answered, in whatever order the browser tells",
          "[render-rules]") {
  Recording recording;
  const auto exchange = [&](const std::string& id, const std::string& url, int status) {
    recording.send(id, {.url = url});
    recording.announce(id, {.url = url});
    recording.answer(id, status, {});
    recording.complete(id, "body");
  };
  exchange("1", "retried", 503);
  exchange("2", "retried", 200);
  exchange("3", "refused", 200);
  recording.fail("3");
  recording.announce("4", {.url = "never sent"});
  Render render;
  recording.add_to(render);
  REQUIRE(render.seen.size() == 1);
  CHECK(render.seen[0].url == "retried");
  REQUIRE(render.failed.size() == 2);
  for (const SeenRequest& request : render.failed) CHECK(request.status == 0);
}

}  // namespace prerenderd
