#include <algorithm>

#include "rig.h"
#include "scheduler/base/headers.h"

namespace prerenderd::test {
namespace {

const std::string kShow = "app.textContent = 'Blue kettle';";

Origin::Reply script(std::string body, http::Headers headers = {}) {
  return {.body = std::move(body), .type = "text/javascript", .headers = std::move(headers)};
}

std::string sent(const Origin& origin, const std::string& path, std::string_view name) {
  const auto requests = origin.requests(path);
  INFO(path);
  REQUIRE(!requests.empty());
  return std::string(http::header(requests.back().headers, name));
}

const SeenRequest& seen(const Render& render, const std::string& url) {
  const auto found = std::ranges::find(render.seen, url, &SeenRequest::url);
  INFO(url);
  REQUIRE(found != render.seen.end());
  return *found;
}

}  // namespace

TEST_CASE("the loop guard and the secret go to the site alone, hop by hop", "[render]") {
  Rig rig;
  Origin api;
  Origin sister;
  rig.settings.site.origins.push_back(sister.url());
  rig.settings.api_origins = {api.url()};
  rig.settings.secret_header = "x-key";
  rig.settings.secret = config::Secret("sesame");
  const http::Headers open{{"access-control-allow-origin", "*"}};
  rig.origin.set("/out", {.status = 302, .headers = {{"location", api.url("/landed")}}});
  api.set("/in", {.status = 302, .headers = {{"location", rig.origin.url("/back")}, open[0]}});
  api.set("/landed", {.headers = open});
  rig.origin.set("/back", {.headers = open});
  sister.on("/simple", [&](const Origin::Request& request) -> Origin::Reply {
    if (request.method != "GET") return {.status = 405};
    return {.body = "from the sister site", .headers = open};
  });
  rig.origin.set("/w.js", script("fetch('/from-worker').then(() => postMessage(1))"));
  rig.app("/page", "Promise.all([fetch('" + sister.url("/simple") +
                       "').then(r => r.text()), fetch('/out'), fetch('" + api.url("/in") +
                       "'), new Promise(done => new Worker('/w.js').onmessage = done)])"
                       ".then(([text]) => app.textContent = text)");

  CHECK_THAT(captured(rig.render("/page")).html, has("from the sister site"));
  for (const char* path : {"/page", "/out", "/back", "/from-worker"}) {
    CHECK(sent(rig.origin, path, "x-prerender") == "1");
    CHECK(sent(rig.origin, path, "x-key") == "sesame");
  }
  CHECK(sent(sister, "/simple", "x-key") == "sesame");
  for (const char* path : {"/landed", "/in"}) {
    CHECK(sent(api, path, "x-prerender").empty());
    CHECK(sent(api, path, "x-key").empty());
  }
}

TEST_CASE("a page reaches no private address outside the configured origins", "[render]") {
  Rig rig;
  Origin inside;
  const auto port = std::to_string(inside.port());
  inside.otherwise([](const Origin::Request&) { return Origin::Reply(); });
  rig.origin.set("/bounce", {.status = 302, .headers = {{"location", inside.url("/redirected")}}});
  const auto from_worker = "fetch('" + inside.url("/worker") + "', {mode: 'no-cors'}).catch(() => {})";
  rig.origin.set("/w.js", script(from_worker + ".then(() => postMessage(1))"));
  rig.origin.set("/shared.js",
                 script("onconnect = e => " + from_worker + ".then(() => e.ports[0].postMessage(1))"));
  rig.app("/page", "const port = " + port + R"js(;
    window.prerenderReady = false;
    const add = (tag, url) => new Promise(done => {
      document.body.append(Object.assign(document.createElement(tag), {src: url, onload: done, onerror: done}));
    });
    Promise.allSettled([
      fetch(`http://127.0.0.1:${port}/number`, {mode: 'no-cors'}),
      fetch(`http://localhost:${port}/name`, {mode: 'no-cors'}),
      fetch('/bounce', {mode: 'no-cors'}),
      add('iframe', `http://127.0.0.1:${port}/frame`),
      add('script', `http://127.0.0.1:${port}/script`),
      new Promise(done => new WebSocket(`ws://127.0.0.1:${port}/socket`).onclose = done),
      new Promise(done => new Worker('/w.js').onmessage = done),
      new Promise(done => new SharedWorker('/shared.js').port.onmessage = done),
    ]).then(() => { app.textContent = 'Blue kettle'; window.prerenderReady = true; });)js");

  CHECK_THAT(captured(rig.render("/page")).html, has("Blue kettle"));
  CHECK(captured(rig.render("/bounce")).status == 302);
  CHECK(rig.metrics.browser_blocked("private_address").Value() >= 8);
  rig.app("/needs-it", "fetch('" + inside.url("/data") + "').then(() => app.textContent = 'Blue kettle')");
  CHECK_THAT(failure_of(rig.render("/needs-it")),
             has("127.0.0.1:" + port + ", which site.api_origins can allow"));
  CHECK(inside.requests().empty());

  // The same page does reach it once it is configured, so it was the guard that stopped it.
  rig.settings.api_origins = {inside.url(), "http://localhost:" + port};
  captured(rig.render("/page"));
  for (const char* path : {"/number", "/name", "/redirected", "/frame", "/script", "/socket", "/worker"}) {
    CAPTURE(path);
    CHECK(!inside.requests(path).empty());
  }
}

TEST_CASE("images, media, fonts, beacons and service workers are not fetched", "[render]") {
  Rig rig;
  rig.app("/page",
          kShow + "navigator.sendBeacon('/asset/beacon'); navigator.serviceWorker.register('/asset/sw.js')",
          "<style>@font-face { font-family: f; src: url(/asset/font) } body { font-family: f }</style>"
          "<img src=/asset/image onerror=\"this.src = '/missing.png'\"><video src=/asset/video "
          "autoplay></video>");
  CHECK_THAT(captured(rig.render("/page")).html, has(R"(<img src="/asset/image">)"));
  CHECK(rig.origin.requests("/asset").empty());
  CHECK(rig.metrics.browser_blocked("type").Value() >= 2);
  CHECK(rig.metrics.browser_blocked("tracker").Value() == 1);

  rig.settings.render.block = {};
  captured(rig.render("/page"));
  CHECK(!rig.origin.requests("/asset/image").empty());
}

TEST_CASE("a request that the page has done with does not hold it", "[render]") {
  Rig rig;
  rig.request.record_requests = GENERATE(false, true);
  const Origin::Reply counted{
      .body = R"({"ok": true})", .type = "application/json", .headers = {{"cache-control", "no-store"}}};
  rig.origin.set("/count", counted);
  rig.other_origin().set("/count", {.body = "ok", .type = "text/plain", .headers = counted.headers});
  const std::string other = rig.other_origin().url("/count");
  const std::string script = GENERATE(
      "fetch('/count', {method: 'POST'})", "fetch(other, {mode: 'no-cors'})",
      "if (!document.cookie) { onpagehide = () => fetch('/count', {method: 'POST', keepalive: true});"
      "document.cookie = 'back=1'; location.reload() }");
  CAPTURE(script);
  // So short a page is awaited for as long as any request is pending.
  rig.origin.set("/page",
                 {.body = "<h1>Contact</h1><script>const other = '" + other + "';" + script + "</script>"});
  CHECK_THAT(captured(rig.render("/page")).html, has("Contact"));
}

TEST_CASE("a page can read an answer long after it came", "[render]") {
  Rig rig;
  rig.origin.set("/name", {.body = "Blue kettle", .headers = {{"cache-control", "no-store"}}});
  rig.origin.set("/slow", {.body = "ok", .delay = 200ms});
  const std::string kept = GENERATE("answer", "new Response(answer.body)");
  rig.app("/page", "fetch('/name').then(async answer => { const kept = " + kept +
                       "; await fetch('/slow'); app.textContent = await kept.text() })");
  CHECK_THAT(captured(rig.render("/page")).html, has("Blue kettle"));
}

TEST_CASE("a page's speculation rules fetch nothing", "[render]") {
  Rig rig;
  rig.settings.render.browser = GENERATE("", "chromium");
  if (!rig.settings.render.browser.empty() && !find_program(rig.settings.render.browser)) return;
  rig.origin.set("/slow", {.body = "Blue kettle", .delay = 500ms});
  rig.app("/page", "fetch('/slow').then(async answer => app.textContent = await answer.text())",
          R"(<script type=speculationrules>
             {"prefetch": [{"urls": ["/next/1"]}], "prerender": [{"urls": ["/next/2"]}]}</script>)");
  CHECK_THAT(captured(rig.render("/page")).html, has("Blue kettle"));
  CHECK(rig.origin.requests("/next").empty());
}

TEST_CASE("the asset cache saves requests and hides no deploy", "[render]") {
  Rig rig;
  const http::Headers::value_type for_an_hour{"cache-control", "max-age=3600"};
  const auto deploy = [&](const std::string& version) {
    rig.origin.on("/app.js", [=](const Origin::Request& request) -> Origin::Reply {
      if (http::header(request.headers, "if-none-match") == version) return {.status = 304};
      return script("parts.push('app " + version + "')", {for_an_hour, {"etag", version}});
    });
    rig.origin.set("/plain.js", script("parts.push('plain " + version + "')", {for_an_hour}));
    rig.origin.set("/data.json", {.body = "data " + version, .type = "text/plain", .headers = {for_an_hour}});
  };
  rig.origin.set("/lib.3f2a9c1b.js", script("var parts = ['lib é']", {for_an_hour}));
  rig.app(
      "/", "fetch('/data.json').then(r => r.text()).then(t => app.textContent = [...parts, t])",
      "<script src=/lib.3f2a9c1b.js></script><script src=/app.js></script><script src=/plain.js></script>");

  deploy("1");
  for (int round = 0; round < 2; ++round) {
    CHECK_THAT(captured(rig.render("/")).html, has("lib é,app 1,plain 1,data 1"));
  }
  CHECK(sent(rig.origin, "/app.js", "if-none-match") == "1");
  deploy("2");
  CHECK_THAT(captured(rig.render("/")).html, has("lib é,app 2,plain 2,data 2"));
  CHECK(rig.origin.requests("/lib").size() == 1);
}

TEST_CASE("a render records what the page was made from", "[render]") {
  Rig rig;
  rig.request.record_requests = true;
  rig.settings.secret_header = "x-key";
  rig.settings.secret = config::Secret("sesame");
  const std::string bytes = "\xef\xbb\xbf# caf\xe9";
  rig.origin.set("/text.md", {.body = bytes, .type = "text/markdown", .headers = {{"etag", "\"7\""}}});
  rig.origin.set("/graphql", {.body = "{}", .type = "application/json"});
  rig.app("/page", R"(fetch('/text.md').then(r => r.text()).then(() => {
    document.cookie = 'a=1';
    const request = new XMLHttpRequest();
    request.open('POST', '/graphql');
    request.onload = () => app.textContent = 'Blue kettle';
    request.send('{"query":"{ é }"}');
  }))");

  const Render render = rig.render("/page");
  CHECK(render.unwatched.empty());
  REQUIRE(render.seen.size() == 3);
  CHECK(seen(render, rig.origin.url("/page")).document);
  CHECK_THAT(seen(render, rig.origin.url("/page")).response_body, has("<div id=app>Loading"));
  const SeenRequest& text = seen(render, rig.origin.url("/text.md"));
  CHECK(text.response_body == bytes);
  CHECK(header_value(text.response_headers, "etag") == "\"7\"");
  for (const char* name : {"cookie", "x-key", "x-prerender"})
    CHECK(header_value(text.request_headers, name).empty());
  const SeenRequest& query = seen(render, rig.origin.url("/graphql"));
  CHECK(query.method == "POST");
  CHECK(query.request_body == R"({"query":"{ é }"})");
  CHECK(header_value(query.request_headers, "cookie") == "a=1");
  CHECK(sent(rig.origin, "/graphql", "cookie") == "a=1");
}

TEST_CASE("a render says when it could not record everything", "[render]") {
  Rig rig;
  rig.request.record_requests = true;
  rig.origin.set("/item", {.body = "1", .type = "application/json"});
  rig.origin.set("/big", {.body = std::string(kMaxSourceBytes + 1, '1'), .type = "application/json"});
  rig.origin.set("/endless",
                 {.body = "Blue kettle", .type = "text/plain", .headers = {{"content-length", "999"}}});
  rig.app("/many",
          "Promise.all([...Array(40).keys()].map(i => fetch('/item?' + i))).then(() => {" + kShow + "})");
  rig.app("/large", "fetch('/big').then(r => r.text()).then(() => {" + kShow + "})");
  rig.app("/poll", kShow + "fetch('/hang')");
  rig.app("/stream",
          "fetch('/endless').then(r => r.body.getReader().read())"
          ".then(({value}) => app.textContent = new TextDecoder().decode(value))");
  auto renders = rig.render_all({"/large", "/poll", "/stream"});
  renders["/many"] = rig.render("/many");  // alone, since an answer that is held up is taken for a stream
  for (const auto& [path, render] : renders) {
    CAPTURE(path);
    CHECK_THAT(captured(render).html, has("Blue kettle"));
    CHECK(!(path == "/poll" ? render.failed.empty() : render.unwatched.empty()));
    CHECK(render.seen.size() == (path == "/many" ? kMaxSourcesPerPage : 1));
  }
}

}  // namespace prerenderd::test
