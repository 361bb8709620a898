#include "scheduler/url/url.h"
#include "support/catch.h"
#include "support/nginx.h"
#include "support/proxy.h"
#include "support/served_site.h"
#include "support/wire.h"

namespace prerenderd::test {
namespace {

// A daemon whose site is the proxy under test, as in production: its own requests come back through it.
struct Proxied {
  explicit Proxied(const std::string& token = "a-shared-token")
      : site(fmt::format("http://127.0.0.1:{}", port)),
        daemon({site,
                database.url(),
                {"roles=serve", "render.engine=none", "serve.on_miss=origin", "serve.token=" + token}}) {}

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

TEST_CASE("the shipped nginx files suit any site, and keep their connection to the daemon", "[serve]") {
  Proxied proxied;
  const std::string files = PRERENDERD_SOURCE_DIR "/deploy/nginx/prerenderd-";
  const std::string http =
      replaced(read_file(files + "http.conf"), "127.0.0.1:3000", proxied.daemon.serve_url().substr(7));
  proxied.scratch.write("index.html", "shell");
  proxied.scratch.write("app.js", "script");
  proxied.scratch.write("about", "about us");
  const Nginx nginx(
      proxied.scratch.path(), proxied.port,
      replaced(http, "REPLACE_WITH_SERVE_TOKEN", "a-shared-token") + fmt::format(R"(
    server {{
      listen 127.0.0.1:{0};
      root .;
      include {1}server.conf;
      location / {{ include {1}location.conf; try_files $uri /index.html; }}
    }})",
                                                                                 proxied.port, files));

  proxied.check_urls_survive();
  CHECK(proxied.daemon.metric(R"(http_connections{listener="serve"})") == 1);
  CHECK(proxied.seen("/app.js") == "200  script");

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

TEST_CASE("rendertron-middleware follows a redirect to the new page's snapshot", "[serve]") {
  const Proxied proxied("");
  const Origin elsewhere;
  const Program node({"node", PRERENDERD_SOURCE_DIR "/tests/interop/rendertron/site.js",
                      std::to_string(proxied.port), proxied.daemon.serve_url() + "/render"});
  wait_until_listening(node.process(), proxied.port);
  const http::Headers bingbot{{"user-agent", "Mozilla/5.0 (compatible; bingbot/2.0)"}};
  const auto redirect = [&](const std::string& from, const std::string& to) {
    proxied.daemon.store(proxied.site + from, "", 301, {{"location", to}});
  };
  proxied.daemon.store(proxied.site + "/new", ServedSite::html("new"));
  proxied.daemon.store(proxied.site + "/a%2Fb?x=1%262", ServedSite::html("escaped"));
  redirect("/old", "/new");
  redirect("/dir/older", "../old");
  redirect("/absolute", proxied.site + "/a%2Fb?x=1%262");
  redirect("/away", elsewhere.url("/?a=\"&b"));

  CHECK(proxied.seen("/new", bingbot) == "200 hit new");
  CHECK(proxied.seen("/old", bingbot) == "200 hit new");
  CHECK(proxied.seen("/dir/older", bingbot) == "200 hit new");
  CHECK(proxied.seen("/absolute", bingbot) == "200 hit escaped");
  CHECK(proxied.seen("/unrendered", bingbot) == "200 hit new");
  CHECK(fetch("GET", proxied.site + "/away", bingbot).has("0; url=" + elsewhere.url("/?a=%22&amp;b\"")));
  CHECK(elsewhere.requests().empty());
  CHECK(proxied.seen("/old", {{"user-agent", "Firefox"}}) == "200  shell");
  // It asks only for crawlers, so a mistake in the set-up must not be a 4xx.
  CHECK(fetch("GET", proxied.site + "/" + std::string(8200, 'x'), bingbot).status == 504);

  // A client that names the crawler passes redirects on, and gets them as they are.
  const std::string old = proxied.daemon.serve_url() + "/render/" + percent_encode(proxied.site + "/old");
  CHECK(fetch("GET", old, bingbot).header("location") == "/new");
}

}  // namespace
}  // namespace prerenderd::test
