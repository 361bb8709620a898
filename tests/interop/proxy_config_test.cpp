// One table of requests, through each real proxy with the configuration that `prerenderd proxy-config`
// writes.
#include "scheduler/base/gzip.h"
#include "scheduler/serve/agent.h"
#include "support/catch.h"
#include "support/proxy.h"
#include "support/served_site.h"
#include "support/user_agents.h"
#include "support/wait.h"
#include "support/wire.h"

namespace prerenderd::test {
namespace {

const std::string kToken = "a-shared-token";
const http::Headers::value_type kCrawler = kGooglebot.front();
// Pages that are told apart only if no layer of escaping is gained or lost, or that look like the protocol.
const std::vector<std::string> kTargets{
    "/",           "/p?a=1",       "/p%3Fa=1",      "/p%3Fa=1?b",
    "/a/b",        "/a%2Fb",       "/a%252Fb",      "/q?x=1%262&y",
    "/q?x=1&2&y",  "/q?x=a+b%20c", "/caf%C3%A9",    "/a%20b/c,d;e",
    "/100%25",     "/recache",     "/render?url=x", "/rewritten/a%2Fb?x=%26",
    "/rewritten/a"};

// The proxy is the site's origin, as in production: the daemon's own requests come back through it. The
// second origin stands for a site whose TLS has ended before the proxy, and is never contacted.
struct Fronted {
  explicit Fronted(std::string proxy) : name(std::move(proxy)) {
    site.otherwise([](const Origin::Request&) { return Origin::Reply{.body = "shell"}; });
  }

  void start(int daemon_port) {
    proxy.emplace(ProxyOptions{name, port, site.port(), daemon_port, origins, kToken});
    REQUIRE(eventually([&] { return seen("/", {}) == "200  shell"; }));
  }
  Fetched get(const std::string& target, const http::Headers& headers = kGooglebot) const {
    return fetch("GET", origin + target, headers);
  }
  std::string seen(const std::string& target, const http::Headers& headers = kGooglebot) const {
    return ServedSite::summary(get(target, headers));
  }

  std::string name;
  int port = free_port();
  std::string origin = fmt::format("http://127.0.0.1:{}", port);
  std::string second_host = fmt::format("localhost:{}", free_port());
  std::string origins = origin + ",https://" + second_host;
  Origin site;
  std::optional<Proxy> proxy;
};

void check_who_is_sent(const Fronted& front) {
  std::vector<std::string> crawlers(kCrawlerAgents.begin(), kCrawlerAgents.end());
  for (const KnownCrawler& crawler : known_crawlers())
    crawlers.push_back(fmt::format("Mozilla/5.0 ({})", crawler.token));
  for (const std::string& crawler : crawlers) {
    CAPTURE(crawler);
    CHECK(front.seen("/", {{"user-agent", crawler}}) == "200 hit /");
  }
  for (const std::string browser : kBrowserAgents) {
    CAPTURE(browser);
    CHECK(front.seen("/", {{"user-agent", browser}, {"accept", "text/html,*/*;q=0.8"}}) == "200  shell");
  }
  CHECK(front.get("/a/b", {{"accept", "text/markdown, text/html, */*"}}).has("# /a/b"));
  CHECK(front.seen("/p?a=1&_escaped_fragment_=", {}) == "200 hit /p?a=1");
  CHECK(fetch("HEAD", front.origin + "/", kGooglebot).header("x-prerenderd-cache") == "hit");
  CHECK(front.seen("/", {kCrawler, {"host", front.second_host}}) == "200 hit second");

  CHECK(ServedSite::summary(fetch("POST", front.origin + "/", kGooglebot, "a=1")) == "200  shell");
  CHECK(front.seen("/app.JS?v=1") == "200  shell");
  CHECK(front.seen("/", {kCrawler, {"x-prerender", "1"}}) == "200  shell");
  CHECK(front.seen("/", {kCrawler, {"host", "another.example"}}) == "200  shell");
}

void check_answers(const Fronted& front) {
  for (const std::string& target : kTargets) CHECK(front.seen(target) == "200 hit " + target);
  CHECK(front.seen("/p%3Fa=1", {kCrawler, {"x-prerender-int-type", "Nginx"}}) == "200 hit /p%3Fa=1");
  CHECK(front.seen("/", {kCrawler, {"x-prerenderd-origin", "https://" + front.second_host}}) == "200 hit /");
  CHECK(front.seen("/", {kCrawler, {"connection", "x-prerenderd-origin"}}) == "200 hit /");

  const Fetched page = front.get("/", {kCrawler, {"accept-encoding", "gzip"}});
  CHECK(gunzip(page.body, 1000) == ServedSite::html("/"));
  CHECK(page.header("cache-control") == "private, no-cache");
  CHECK(front.get("/", {kCrawler, {"if-none-match", page.header("etag")}}).status == 304);
  CHECK(front.get("/old").status == 301);
  CHECK(front.get("/old").header("location") == "/new");
  CHECK(front.seen("/gone") == "404 hit gone");
  CHECK(front.seen("/unknown") == "200 origin shell");
  CHECK(front.get("/status/500").header("x-prerender-reject-reason") == "origin-failed");
}

void check_with_daemon(const std::string& name) {
  Fronted front(name);
  front.site.set("/status/500", {.status = 500});
  const Postgres database;
  Daemon daemon({front.origin,
                 database.url(),
                 {"roles=serve", "render.engine=none", "serve.on_miss=origin", "serve.token=" + kToken,
                  "site.origins=" + front.origins}});
  for (const std::string& target : kTargets) daemon.store(front.origin + target, ServedSite::html(target));
  daemon.store("https://" + front.second_host + "/", ServedSite::html("second"));
  daemon.store(front.origin + "/old", "", 301, {{"location", "/new"}});
  daemon.store(front.origin + "/gone", ServedSite::html("gone"), 404);
  front.start(ServedSite::port_of(daemon.serve_url()));

  check_who_is_sent(front);
  check_answers(front);

  // Some proxies learn from a health check that the daemon is down.
  REQUIRE(daemon.stop() == 0);
  CHECK(eventually([&] { return front.seen("/down?a=%26") == "200  shell"; }));
  const Origin::Request fallback = front.site.requests("/down").at(0);
  CHECK(fallback.target == "/down?a=%26");
  // Traefik sets headers before it picks the service.
  CHECK(http::header(fallback.headers, "x-prerender-token") == (name == "traefik" ? kToken : ""));
}

// A recorder stands where the daemon would.
void check_what_is_sent(const std::string& name, const std::string& target) {
  Fronted front(name);
  Origin recorder;
  recorder.otherwise([](const Origin::Request& request) {
    return Origin::Reply{.status = request.method == "OPTIONS" ? 405 : 200,
                         .headers = {{"x-prerender-requestid", "1"}}};
  });
  front.start(recorder.port());

  const http::Headers passed{kCrawler,
                             {"accept", "text/html"},
                             {"if-none-match", R"(W/"1")"},
                             {"if-modified-since", "Sun, 06 Nov 1994 08:49:37 GMT"}};
  http::Headers sent = passed;
  for (const char* secret : {"cookie", "authorization", "proxy-authorization", "x-prerender-token"})
    sent.emplace_back(secret, "private");
  front.get(target, sent);

  const Origin::Request request = recorder.requests("/sent").at(0);
  CHECK(request.target == target);
  for (const auto& [header, value] : passed) CHECK(http::header(request.headers, header) == value);
  CHECK(http::header(request.headers, "x-prerenderd-origin") == front.origin);
  CHECK(http::header(request.headers, "x-prerender-token") == kToken);
  for (const auto& [header, value] : request.headers) {
    CAPTURE(header);
    CHECK(value != "private");
  }
}

TEST_CASE("each proxy runs its generated configuration", "[proxies]") {
  const std::string name = GENERATE("nginx", "caddy", "haproxy", "apache", "worker");
  CAPTURE(name);
  check_with_daemon(name);
  check_what_is_sent(name, "/sent//%7e%2f%c3%A9+?b=%2f&a&&c=+;d");
}

// Debian has no Traefik, so this runs only when it is named, with `traefik` on PATH.
TEST_CASE("Traefik runs its generated configuration", "[.traefik]") {
  check_with_daemon("traefik");
  // It respells escapes in the path before any rule sees them, as the daemon does too.
  check_what_is_sent("traefik", "/sent/~%2F%C3%A9+?b=%2f&a&&c=+");
}

}  // namespace
}  // namespace prerenderd::test
