#include "scheduler/serve/agent.h"
#include "support/catch.h"
#include "support/nginx.h"
#include "support/served_site.h"
#include "support/wire.h"

namespace prerenderd::test {
namespace {

// A daemon whose site is the proxy under test, as in production: its own requests come back through it.
struct Proxied {
  Proxied()
      : site(fmt::format("http://127.0.0.1:{}", port)),
        daemon(
            {site,
             database.url(),
             {"roles=serve", "render.engine=none", "serve.on_miss=origin", "serve.token=a-shared-token"}}) {}

  std::string seen(const std::string& path, const http::Headers& headers = kGooglebot) const {
    return ServedSite::summary(fetch("GET", site + path, headers));
  }

  // Pages that are told apart only if no layer of escaping is gained or lost.
  void check_urls_survive() const {
    const std::vector<std::string> paths{"/p?a=1",     "/p%3Fa=1",     "/a/b",
                                         "/a%2Fb",     "/a%252Fb",     "/q?x=1%262&y",
                                         "/q?x=1&2&y", "/q?x=a+b%20c", "/caf%C3%A9"};
    for (std::size_t i = 0; i < paths.size(); ++i)
      daemon.store(site + paths[i], ServedSite::html(std::to_string(i)));
    for (std::size_t i = 0; i < paths.size(); ++i) {
      CAPTURE(paths[i]);
      CHECK(seen(paths[i]) == fmt::format("200 hit {}", i));
    }
    CHECK(seen("/p?a=1", {{"user-agent", "Firefox"}}) == "200  shell");
    CHECK(seen("/unknown") == "200 origin shell");
  }

  int port = free_port();
  std::string site;
  Postgres database;
  Daemon daemon;
  Scratch scratch;
};

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST_CASE("our nginx files send crawlers to the daemon, and to the site when it is down", "[serve]") {
  Proxied proxied;
  const std::string files = PRERENDERD_SOURCE_DIR "/deploy/nginx/prerenderd-";
  const std::string http =
      replaced(read_file(files + "http.conf"), "127.0.0.1:3000", proxied.daemon.serve_url().substr(7));
  proxied.scratch.write("index.html", "shell");
  proxied.scratch.write("app.js", "script");
  proxied.scratch.write("about", "about us");
  const Nginx nginx(
      proxied.scratch.path(), proxied.port,
      replaced(http, R"(default "";)", "default a-shared-token;") + fmt::format(R"(
    server {{
      listen 127.0.0.1:{0};
      root .;
      include {1}server.conf;
      location / {{ include {1}location.conf; try_files $uri /index.html; }}
    }})",
                                                                                proxied.port, files));

  proxied.check_urls_survive();
  for (const KnownCrawler& crawler : known_crawlers()) {
    CAPTURE(crawler.token);
    CHECK(proxied.seen("/p?a=1", {{"user-agent", fmt::format("Mozilla/5.0 ({})", crawler.token)}}) ==
          "200 hit 0");
  }
  CHECK(proxied.daemon.metric(R"(http_connections{listener="serve"})") == 1);
  CHECK(proxied.seen("/p?a=1&_escaped_fragment_=", {}) == "200 hit 0");
  CHECK(proxied.seen("/p%3Fa=1", {kGooglebot.front(), {"x-prerender-int-type", "Nginx"}}) == "200 hit 1");
  CHECK(proxied.seen("/app.js") == "200  script");
  CHECK(fetch("HEAD", proxied.site + "/a/b", kGooglebot).header("x-prerenderd-cache") == "hit");

  REQUIRE(proxied.daemon.stop() == 0);
  CHECK(proxied.seen("/p?a=1") == "200  shell");
  CHECK(proxied.seen("/about") == "200  about us");
}

TEST_CASE("nginx set up in Prerender's way needs only the daemon's address", "[serve]") {
  Proxied proxied;
  proxied.scratch.write("index.html", "shell");
  // What matters of that set-up: the rewrite that escapes the URL, HTTP/1.0, and the two headers.
  const Nginx nginx(proxied.scratch.path(), proxied.port,
                    fmt::format(R"(
    server {{
      listen 127.0.0.1:{};
      root .;
      location / {{
        if ($http_user_agent ~* googlebot) {{ rewrite (.*) /service last; }}
        try_files $uri /index.html;
      }}
      location /service {{
        proxy_set_header X-Prerender-Token a-shared-token;
        proxy_set_header X-Prerender-Int-Type Nginx_Rev_Proxy;
        proxy_pass {};
        rewrite .* /$scheme://$http_host$request_uri? break;
      }}
    }})",
                                proxied.port, proxied.daemon.serve_url()));
  proxied.check_urls_survive();
}

TEST_CASE("prerender-node needs only the daemon's address", "[serve]") {
  const Proxied proxied;
  const Program node(
      {"node", PRERENDERD_SOURCE_DIR "/tests/interop/prerender_node/site.js", std::to_string(proxied.port)},
      {{"PRERENDER_SERVICE_URL", proxied.daemon.serve_url()}, {"PRERENDER_TOKEN", "a-shared-token"}});
  wait_until_listening(node.process(), proxied.port);
  proxied.check_urls_survive();

  // It gunzips whatever is labelled gzip, and fails on an empty body.
  proxied.daemon.lease();
  proxied.daemon.store(proxied.site + "/old", "", 301, {{"location", "/new"}});
  const Fetched moved = fetch("GET", proxied.site + "/old", kGooglebot);
  CHECK(moved.status == 301);
  CHECK(moved.header("location") == "/new");
}

}  // namespace
}  // namespace prerenderd::test
