#include "scheduler/base/gzip.h"
#include "scheduler/url/url.h"
#include "support/catch.h"
#include "support/served_site.h"
#include "support/wait.h"
#include "support/wire.h"

namespace prerenderd::test {
namespace {

using nlohmann::json;

TEST_CASE("a snapshot goes out in every form of the protocol", "[serve]") {
  ServedSite site;
  const std::string url = site.origin.url("/a%2Fb?x=1");
  site.store("/a%2Fb?x=1", "first");
  Wire wire(ServedSite::port_of(site.daemon.serve_url()));

  for (const std::string& target :
       {"/" + url, "/" + percent_encode(url), "/render?url=" + percent_encode(url),
        "/render/" + percent_encode(url), "/http:/" + url.substr(7),
        "/" + url + "&_escaped_fragment_=", "/" + url + "&utm_source=mail"}) {
    CAPTURE(target);
    CHECK(wire.get(target).answer().body == ServedSite::html("first"));
  }

  const Wire::Answer plain =
      wire.get("/" + url, "Accept-Encoding: gzip;q=0\r\nX-Prerender-Request-Id: r1\r\n").answer();
  CHECK(plain["x-prerenderd-cache"] == "hit");
  CHECK(plain["x-prerender-requestid"] == "r1");
  CHECK(plain["content-type"] == "text/html; charset=utf-8");
  CHECK(plain["content-encoding"].empty());
  const Wire::Answer packed = wire.get("/" + url, "Accept-Encoding: br, gzip\r\n").answer();
  CHECK(packed["content-encoding"] == "gzip");
  CHECK(gunzip(packed.body, 1000) == plain.body);
  CHECK(wire.send("HEAD /" + url + " HTTP/1.1\r\n\r\n").answer(true)["content-length"] ==
        plain["content-length"]);
  CHECK(wire.send("PUT /" + url + " HTTP/1.1\r\n\r\n").answer()["allow"] == "GET, HEAD");

  const auto revalidate = [&] {
    return wire.get("/" + url, "If-None-Match: " + plain["etag"] + "\r\n").answer().status;
  };
  CHECK(revalidate() == 304);
  site.store("/a%2Fb?x=1", "first");
  CHECK(revalidate() == 304);
  site.store("/a%2Fb?x=1", "second");
  CHECK(revalidate() == 200);

  site.daemon.store(site.origin.url("/old"), "", 301, {{"location", "/new"}, {"x-robots-tag", "noindex"}});
  const Wire::Answer moved = wire.get("/" + site.origin.url("/old"), "Accept-Encoding: gzip\r\n").answer();
  CHECK(moved.status == 301);
  CHECK(moved["location"] == "/new");
  CHECK(moved["x-robots-tag"] == "noindex");
  CHECK(moved["content-encoding"].empty());

  const std::string escaped = "/" + site.origin.url("/a%252Fb%3Fx=1");
  site.daemon.reload("serve.decode = 'always'");
  CHECK(wire.send("GET " + escaped + " HTTP/1.0\r\nConnection: close\r\n\r\n").answer().body ==
        ServedSite::html("second"));
  CHECK(wire.ends());
  CHECK(site.origin.requests().empty());
}

TEST_CASE("the device follows the user agent", "[serve]") {
  ServedSite site({"render.devices=desktop,mobile"});
  site.daemon.post("/v1/refresh", {{"urls", {site.origin.url("/p")}}});
  json result{{"lease", site.daemon.await_jobs(1)[0]["lease"]}};
  for (const std::string device : {"desktop", "mobile"}) {
    result["snapshots"].push_back({{"device", device}, {"status", 200}, {"html", ServedSite::html(device)}});
  }
  site.daemon.post("/v1/leases/results", {{"results", json::array({result})}});

  CHECK(site.seen("/p") == "200 hit desktop");
  CHECK(site.page("/p", {{"user-agent", "Android Mobile Safari (Googlebot/2.1)"}}).has("mobile"));
  CHECK(site.page("/p", {{"user-agent", "iPad Mobile/15E148"}}).has("desktop"));
  CHECK(site.daemon.metric(R"(crawler_requests_total{crawler="google"})") == 2);
  CHECK(eventually([&] { return site.database.number("SELECT round(demand) FROM targets") == 3; }));
}

TEST_CASE("a mistake in the set-up never reaches a crawler as a 4xx", "[serve]") {
  ServedSite site({"serve.token=the-right-token"});
  const Origin other;
  site.store("/p", "page");
  const auto refusal = [&](const std::string& url, const http::Headers& headers) {
    http::Headers as_crawler = headers;
    as_crawler.push_back(kGooglebot.front());
    const Fetched crawler = site.daemon.page(url, as_crawler);
    return fmt::format("{} {} {}", site.daemon.page(url, headers).status, crawler.status,
                       crawler.header("x-prerender-reject-reason"));
  };
  const std::string url = site.origin.url("/p");
  const http::Headers::value_type token{"x-prerender-token", "the-right-token"};
  CHECK(refusal(url, {token}) == "200 200 ");
  CHECK(refusal(url, {}) == "403 503 no-x-prerender-token-provided");
  CHECK(refusal(url, {{"x-prerender-token", "the-wrong-token"}}) ==
        "401 503 invalid-x-prerender-token-provided");
  CHECK(refusal(other.url("/p"), {token}) == "504 504 ignored-domain");
  CHECK(refusal("prefix/" + url, {token}) == "400 504 url-invalid");
  CHECK(refusal(url + std::string(9000, 'x'), {token}) == "414 504 url-too-long");
  CHECK(refusal(url, {token, {"x-prerender", "1"}}) == "508 508 loop");
  CHECK(site.daemon.metric(R"(serve_requests_total{result="refused"})") == 12);
  CHECK(other.requests().empty());
  CHECK(eventually(
      [&] { return site.daemon.log().find("crawler with 504 for " + other.url()) != std::string::npos; }));
  CHECK(site.daemon.log().find("the-wrong-token") == std::string::npos);

  const auto recache = [&](const json& body) {
    return fetch("POST", site.daemon.serve_url() + "/recache", {}, body.dump()).status;
  };
  CHECK(recache({{"url", url}}) == 403);
  CHECK(recache({{"prerenderToken", "no"}, {"url", url}}) == 401);
  CHECK(recache({{"prerenderToken", token.second}, {"urls", {url, other.url("/p")}}}) == 400);
  CHECK(recache({{"prerenderToken", token.second}, {"urls", std::vector(1001, url)}}) == 400);
  CHECK(recache({{"prerenderToken", token.second}, {"url", 7}}) == 400);
  CHECK(recache("text") == 400);
  CHECK(site.daemon.lease().empty());
  CHECK(recache({{"prerenderToken", token.second}, {"url", url}}) == 200);
  CHECK(recache({{"prerenderToken", token.second}, {"urls", std::vector(1000, site.origin.url("/new"))}}) ==
        200);
  CHECK(site.daemon.await_jobs(2).size() == 2);
  CHECK(site.daemon.lease().empty());
}

TEST_CASE("the origin's answer is passed through with nothing private in either direction", "[serve]") {
  ServedSite site({"serve.on_miss=origin"}, "[[routes]]\npath = '^/cart'\nexclude = true");
  site.origin.set("/report.pdf",
                  {.body = "%PDF", .type = "application/pdf", .headers = {{"set-cookie", "a=b"}}});
  const Fetched file = site.page("/report.pdf", {{"cookie", "session=1"}, {"authorization", "Basic eA=="}});
  CHECK(ServedSite::summary(file) == "200 origin %PDF");
  CHECK(file.header("content-type") == "application/pdf");
  CHECK(file.header("set-cookie").empty());
  const http::Headers sent = site.origin.requests().at(0).headers;
  CHECK(http::header(sent, "x-prerender") == "1");
  CHECK(http::header(sent, "cookie").empty());
  CHECK(http::header(sent, "authorization").empty());
  CHECK(site.seen("/cart") == "200 origin shell");
  CHECK(site.daemon.lease().empty());

  // A page whose name only looks like a file's is rendered, and the origin is asked once.
  CHECK(site.page("/docs/node.js").header("cache-control") == "no-store");
  CHECK(site.origin.requests("/docs").size() == 1);
  CHECK(site.daemon.lease().size() == 1);

  site.daemon.store(site.origin.url("/promo"), "", 302, {{"location", "/promo?utm_source=site"}});
  CHECK(site.seen("/promo") == "200 origin shell");

  site.origin.set("/broken", {.status = 500});
  site.origin.set("/dropped", {.drop = true});
  site.origin.set("/gone", {.status = 410, .body = "gone"});
  site.origin.set("/denied", {.status = 403});
  CHECK(site.page("/broken").status == 503);
  CHECK(site.page("/denied").status == 503);
  CHECK(site.page("/denied", {{"user-agent", "curl"}}).status == 403);
  CHECK(site.page("/a%2Fb/%2e%2e/cart").header("x-prerender-reject-reason") == "url-invalid");
  CHECK(site.page("/dropped").header("x-prerender-reject-reason") == "origin-failed");
  CHECK(site.seen("/gone") == "410 origin gone");
}

}  // namespace
}  // namespace prerenderd::test
