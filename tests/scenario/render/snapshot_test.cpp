#include "rig.h"
#include "scheduler/base/headers.h"

namespace prerenderd::test {

using Kind = RenderFailure::Kind;

TEST_CASE("a snapshot keeps styles, shadow text and JSON-LD, and nothing that runs", "[render]") {
  Rig rig;
  rig.app("/", R"js(
    const own = document.head.appendChild(document.createElement('style'));
    own.textContent = '.first { color: red }';
    own.sheet.insertRule('.added::after { content: "</style><b>" }');
    const sheet = new CSSStyleSheet();
    sheet.replaceSync('.adopted { color: blue }');
    document.adoptedStyleSheets = [sheet];
    customElements.define('x-card', class extends HTMLElement {
      connectedCallback() {
        this.attachShadow({mode: 'closed'}).innerHTML = '<style>:host { margin: 1px }</style><h2>Card: <slot></slot></h2>';
      }
    });
    app.innerHTML = `<x-card>one</x-card><x-card>two</x-card><a href=" javascript:run()" onclick="run()">go</a>
      <form><input name=childNodes><input name=localName></form><svg><script>run()<\/script></svg>
      <template><script>run()<\/script></template><iframe srcdoc="<p>framed"></iframe>`;
    app.append('<script>text</' + 'script> half \ud83d');
    const data = document.head.appendChild(document.createElement('script'));
    data.type = 'application/ld+json';
    data.textContent = JSON.stringify({name: '</' + 'script>'});
    window.Text = window.Comment = function () {};)js",
          "<noscript>Enable JavaScript</noscript><link rel=modulepreload href=/status/204>");
  const std::string html = captured(rig.render("/")).html;
  CHECK(html.starts_with(R"(<!DOCTYPE html><html><head><meta charset="utf-8">)"));
  for (const char* part :
       {".first", ".added", ".adopted", "<x-card><h2>Card: one</h2></x-card>", "Card: two",
        "@scope (x-card) {\n:scope { margin: 1px }", R"({"name":"\u003c/script>"})", "&lt;script&gt;text",
        "half \uFFFD", R"(<form><input name="childNodes">)", R"(framed" sandbox="")"}) {
    CHECK_THAT(html, has(part));
  }
  for (const char* part : {"run()", "</style><b>", "Enable JavaScript", "modulepreload", "<script>"}) {
    CHECK_THAT(html, lacks(part));
  }
  CHECK(html.find("@scope") == html.rfind("@scope"));
  CHECK(captured(rig.render("/")).html == html);
}

TEST_CASE("a snapshot is UTF-8 whatever the page was", "[render]") {
  Rig rig;
  rig.origin.set("/", {.body = "<meta charset=windows-1252><p>caf\xe9", .type = "text/html"});
  const std::string html = captured(rig.render("/")).html;
  CHECK_THAT(html, has("café"));
  CHECK_THAT(html, lacks("1252"));
}

TEST_CASE("statuses, headers and redirects are kept", "[render]") {
  Rig rig;
  Origin& origin = rig.origin;
  const auto location = [](const Render& render) {
    const Capture capture = captured(render);
    return std::to_string(capture.status) + " " + std::string(header_value(capture.headers, "location"));
  };
  origin.set("/moved", {.status = 301, .headers = {{"location", "/new?a=1"}}});
  origin.set("/refresh", {.body = "<meta http-equiv=refresh content='0; url=/new'>"});
  origin.set("/declared", {.body = "<meta name=prerender-status-code content=301>"
                                   "<meta name=prerender-header content='Location: /new'>"});
  origin.set("/headers", {.body = "<meta name=prerender-header content='X-Robots-Tag: noindex'>"
                                  "<meta name=prerender-header content='Set-Cookie: a=1'><p>Text",
                          .headers = {{"content-language", "de"}, {"set-cookie", "b=2"}}});
  origin.on("/cookie-first", [](const Origin::Request& request) -> Origin::Reply {
    if (!http::header(request.headers, "cookie").empty()) return {.body = "<p>Welcome back"};
    return {.status = 302, .headers = {{"location", "/cookie-first"}, {"set-cookie", "seen=1"}}};
  });
  origin.set("/circle", {.status = 302, .headers = {{"location", "/circle"}}});
  origin.set("/gone", {.status = 410, .body = "<p>Sold out"});
  origin.set("/data", {.body = "{}", .type = "application/json"});
  origin.set("/dropped", {.drop = true});
  rig.app("/router", "history.replaceState(null, '', '/new'); app.textContent = 'New'");
  rig.app("/tidied", "history.replaceState(null, '', '/tidied/?tab=1#top'); app.textContent = 'Same'");
  rig.app(
      "/reloads",
      "if (document.cookie) app.textContent = 'Again'; else { document.cookie = 'a=1'; location.reload() }");

  auto renders =
      rig.render_all({"/moved", "/refresh", "/declared", "/headers", "/cookie-first", "/circle", "/gone",
                      "/data", "/dropped", "/router", "/tidied", "/reloads", "/status/503", "/status/404"});
  CHECK(location(renders["/moved"]) == "301 " + origin.url("/new?a=1"));
  CHECK(location(renders["/refresh"]) == "302 " + origin.url("/new"));
  CHECK(location(renders["/declared"]) == "301 " + origin.url("/new"));
  CHECK(location(renders["/router"]) == "302 " + origin.url("/new"));
  CHECK(origin.requests("/new").empty());
  CHECK(captured(renders["/tidied"]).status == 200);
  CHECK(captured(renders["/headers"]).headers ==
        Headers{{"x-robots-tag", "noindex"}, {"content-language", "de"}});
  CHECK_THAT(captured(renders["/cookie-first"]).html, has("Welcome back"));
  CHECK_THAT(captured(renders["/reloads"]).html, has("Again"));
  CHECK_THAT(failure_of(renders["/circle"]), has("to itself"));
  CHECK(captured(renders["/gone"]).status == 410);
  CHECK_THAT(captured(renders["/gone"]).html, has("Sold out"));
  CHECK(captured(renders["/status/503"]).status == 503);
  CHECK(captured(renders["/status/404"]).status == 404);
  CHECK_THAT(failure_of(renders["/data"], Kind::not_html), has("application/json"));
  failure_of(renders["/dropped"], Kind::origin_down);
}

TEST_CASE("a document that was cut short is no snapshot", "[render]") {
  Rig rig;
  rig.request.record_requests = GENERATE(false, true);
  rig.origin.set("/", {.body = "<p>" + std::string(4000, 'x'),
                       .headers = {{"content-length", "9000"}, {"connection", "close"}}});
  failure_of(rig.render("/"), Kind::origin_down);
}

TEST_CASE("each device has its own viewport and user agent", "[render]") {
  Rig rig;
  rig.request.devices = {Device::desktop, Device::mobile, Device::tablet};
  rig.app("/",
          "app.textContent = `width ${innerWidth} ${outerWidth} ${document.documentElement.offsetWidth}`",
          "<meta name=viewport content='width=device-width'>");
  const Render render = rig.render("/");
  REQUIRE(render.captures.size() == 3);
  CHECK(render.captures[1].device == Device::mobile);
  CHECK_THAT(render.captures[0].html, has("width 1440 1440 1440"));
  CHECK_THAT(render.captures[1].html, has("width 412 412 412"));
  CHECK_THAT(render.captures[2].html, has("width 820 820 820"));

  std::vector<std::string> agents;
  for (const auto& request : rig.origin.requests()) {
    if (request.target == "/") agents.emplace_back(http::header(request.headers, "user-agent"));
  }
  REQUIRE(agents.size() == 3);
  for (const auto& agent : agents) CHECK_THAT(agent, has("Prerender") && lacks("bot") && lacks("Headless"));
  CHECK_THAT(agents[0], lacks("Android"));
  CHECK_THAT(agents[1], has("Android") && has("Mobile"));
  CHECK_THAT(agents[2], has("Android") && lacks("Mobile"));
}

TEST_CASE("a large page is kept whole, and one past the limit is rejected", "[render]") {
  Rig rig;
  rig.app("/large", "app.textContent = 'Large'; app.dataset.all = 'é'.repeat(1e6)");
  rig.app("/huge", "app.textContent = 'Huge'; app.dataset.all = 'x'.repeat(17e6)");
  CHECK(captured(rig.render("/large")).html.size() > 2'000'000);
  CHECK_THAT(failure_of(rig.render("/huge")), has("16 MiB"));
}

}  // namespace prerenderd::test
