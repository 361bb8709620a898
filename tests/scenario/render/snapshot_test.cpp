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
  CHECK(location(renders["/refresh"]) == "301 " + origin.url("/new"));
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

TEST_CASE("a redirect that comes back gives the page, and any other is kept as it began", "[render]") {
  Rig rig;
  Origin& origin = rig.origin;
  rig.request.record_requests = true;
  const auto unless_known = [&](const std::string& path, const std::string& away) {
    origin.on(path, [away](const Origin::Request& request) -> Origin::Reply {
      if (!http::header(request.headers, "cookie").empty()) return {.body = "<p>Welcome back"};
      return {.status = 302, .headers = {{"location", away}}};
    });
  };
  unless_known("/by-http", "/set-cookie");
  origin.set("/set-cookie", {.status = 302, .headers = {{"location", "/by-http"}, {"set-cookie", "a=1"}}});
  unless_known("/by-script", "/check");
  rig.app("/check",
          "app.textContent = 'We are checking whether you have been here before.';"
          "fetch('/status/204').then(() => setTimeout(() => { document.cookie = 'a=1'; location = "
          "'/by-script' }, 900))");
  origin.set("/temporary", {.status = 307, .headers = {{"location", "/onwards"}}});
  origin.set("/onwards", {.status = 302, .headers = {{"location", "/landing"}}});
  rig.app("/landing", "fetch('/status/200').then(() => app.textContent = 'Another page')");
  origin.set("/to-error", {.status = 302, .headers = {{"location", "/status/500"}}});
  origin.set("/to-nothing", {.status = 302, .headers = {{"location", "/dropped"}}});
  origin.set("/dropped", {.drop = true});
  origin.set("/off-site", {.status = 302, .headers = {{"location", rig.other_origin().url("/")}}});
  origin.set("/header-refresh", {.body = "<p>Moved", .headers = {{"refresh", "0; url=/landing"}}});

  for (const char* path : {"/by-http", "/by-script"}) {
    const Render render = rig.render(path);
    CHECK_THAT(captured(render).html, has("Welcome back"));
    CHECK(render.unwatched.contains("a second load of the page"));
  }
  const Render temporary = rig.render("/temporary");
  CHECK(captured(temporary).status == 307);
  CHECK(header_value(captured(temporary).headers, "location") == origin.url("/onwards"));
  REQUIRE(temporary.seen.size() == 1);
  CHECK(temporary.seen[0].status == 307);
  CHECK(temporary.unwatched.empty());
  for (const char* path : {"/to-error", "/to-nothing", "/off-site"})
    CHECK(captured(rig.render(path)).status == 302);
  CHECK(rig.other_origin().requests().empty());
  CHECK(captured(rig.render("/header-refresh")).status == 301);
}

TEST_CASE("a snapshot parses back to the same head, with the app's tags in place of the shell's",
          "[render]") {
  Rig rig;
  rig.origin.set("/", {.body = R"html(<!doctype html><title>Shell</title><link rel=canonical href=/shell>
    <meta name=description content=Shell><meta name=robots content=noarchive>
    <meta name=prerender-status-code content=200><body><p>Blue kettle</p><script>
    document.documentElement.prepend(document.createElement('div'));
    document.head.prepend('stray text', Object.assign(document.createElement('div'), {innerHTML:
      '<img><meta name=description content=App>'}));
    document.head.insertAdjacentHTML('afterbegin', '<meta name="render:status_code" content=410>');
    document.head.insertAdjacentHTML('beforeend', `<link rel=canonical href=/app><meta name=robots content=noindex>
      <meta name="render:header" content="Content-Language:de">`);</script>)html"});
  const Capture capture = captured(rig.render("/"));
  CHECK(capture.status == 410);
  CHECK(capture.headers == Headers{{"content-language", "de"}});
  CHECK(capture.html.starts_with(
      R"(<!DOCTYPE html><html><head><meta charset="utf-8"><meta name="description" content="App">)"
      R"(<title>Shell</title><meta name="robots" content="noarchive"><link rel="canonical" href="/app">)"
      R"(<meta name="robots" content="noindex"></head>)"));
}

TEST_CASE("bulky styles follow the content, in their order", "[render]") {
  Rig rig;
  rig.origin.set("/late.css", {.body = "p { color: red }", .type = "text/css"});
  rig.app("/", R"js(app.textContent = 'Blue kettle';
    document.head.appendChild(document.createElement('style')).textContent = '.bulk { margin: 0 }'.repeat(9000))js",
          "<link rel=stylesheet href=/late.css>");
  const std::string html = captured(rig.render("/")).html;
  CHECK(html.find("Blue kettle") < 200);
  CHECK(html.find(".bulk") < html.find("/late.css"));
  CHECK_THAT(html, has(R"(href="/late.css"></body>)"));
}

TEST_CASE("form state and shorthands with var() are kept", "[render]") {
  Rig rig;
  rig.app("/", R"js(
    app.innerHTML = `<p>Blue kettle</p><input value=old><input type=password><input type=checkbox checked>
      <textarea>old</textarea><select><option selected>1<option>2</select><b></b>`;
    const [text, password, box, area, select] = app.querySelectorAll('input, textarea, select');
    text.value = area.value = 'new';
    password.value = 'hidden';
    box.checked = false;
    select.value = '2';
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(':root { --a: 7px } i::after { content: "}" } p { margin: var(--a); margin-top: 0 }');
    sheet.insertRule('@media screen { p { padding: var(--b); padding-top: 0 } }', 3);
    document.adoptedStyleSheets = [sheet];
    Object.assign(app.lastChild.style, {padding: 'var(--a)', paddingTop: '0'});)js");
  CHECK_THAT(captured(rig.render("/")).html,
             has(R"(<input value="new"><input type="password"><input type="checkbox">)") &&
                 has("<textarea>new<") && has(R"(<option>1</option><option selected="">2)") &&
                 has("margin: var(--a)") && has("padding: var(--b)") && has("padding-left: 7px") &&
                 lacks(": ;"));
}

TEST_CASE("the browser presents the site's language and time zone, and a mouse on the desktop", "[render]") {
  Rig rig;
  rig.settings.language = GENERATE("de-CH", "fr");
  rig.settings.timezone = "Asia/Tokyo";
  rig.request.devices = {Device::desktop, Device::mobile};
  rig.origin.set("/w.js",
                 {.body = "fetch('/status/204').then(() => postMessage(1))", .type = "text/javascript"});
  rig.app("/", R"js(new Worker('/w.js').onmessage = () => app.textContent = [navigator.language,
    Intl.NumberFormat().resolvedOptions().locale, new Date(0).getHours(),
    ...['hover', 'pointer: fine', 'prefers-reduced-motion'].map(query => matchMedia(`(${query})`).matches)])js");
  const Render render = rig.render("/");
  const std::string both = rig.settings.language + "," + rig.settings.language;
  CHECK_THAT(captured(render).html, has(both + ",9,true,true,true"));
  CHECK_THAT(render.captures.at(1).html, has(both + ",9,false,false,true"));
  for (const auto& request : rig.origin.requests()) {
    CAPTURE(request.target);
    CHECK(http::header(request.headers, "accept-language") == rig.settings.accept_language());
  }

  rig.settings.timezone = "Asia/Atlantis";
  CHECK_THAT(failure_of(rig.render("/"), Kind::failed), has("site.timezone"));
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
