#include "rig.h"
#include "socket_server.h"

namespace prerenderd::test {
namespace {

using Scripts = std::map<std::string, std::string>;

// Enough to count as content, so that nothing but the clock keeps the render going.
const std::string kContent =
    "app.innerHTML = '<h1>The shop</h1><p>Everything for the kitchen, sent the same day and returned for "
    "free.</p><p id=out></p>';"
    "const show = () => { out.textContent = 'Blue kettle' };";

void check_each_shows(Rig& rig, const Scripts& scripts, const std::string& markup = "") {
  for (const auto& [path, script] : scripts) {
    CAPTURE(path);
    rig.app(path, kContent + script, markup);
    const Capture capture = captured(rig.render(path));
    CHECK(capture.status == 200);
    CHECK_THAT(capture.html, has("Blue kettle") && lacks("Too late"));
  }
}

}  // namespace

TEST_CASE("the clock runs ahead through every way to wait", "[render]") {
  Rig rig;
  check_each_shows(
      rig,
      {{"/timeout", "setTimeout(show, 4500); setTimeout(() => out.textContent = 'Too late', 60000)"},
       {"/string", "window.go = show; setTimeout('go()', 1000)"},
       {"/interval", "let n = 0; setInterval(() => ++n === 40 && show(), 100)"},
       {"/frames",
        "let n = 0; (function f() { out.textContent = ++n; n < 200 ? requestAnimationFrame(f) : show() })()"},
       {"/idle", "setTimeout(() => requestIdleCallback(time => time.timeRemaining() > 0 && show()), 2000)"},
       {"/task", "scheduler.postTask(show, {delay: 3000})"},
       {"/messages",
        "const {port1, port2} = new MessageChannel(); let n = 0;"
        "port1.onmessage = () => ++n < 500 ? port2.postMessage(0) : show(); port2.postMessage(0)"},
       {"/dates",
        "const then = [Date.now(), +new Date(), performance.now()]; setTimeout(() =>"
        "[Date.now(), +new Date(), performance.now()].every((t, i) => t - then[i] > 3990) && show(), 4000)"},
       {"/css-animation", "out.style.animation = 'fade 3s'; out.onanimationend = show"},
       {"/transition",
        "out.style.transition = 'opacity 2s'; out.ontransitionend = show;"
        "requestAnimationFrame(() => requestAnimationFrame(() => out.style.opacity = 0.5))"},
       {"/view-transition", "document.startViewTransition(show)"},
       {"/resize",
        "new ResizeObserver(([e]) => e.contentRect.width === 70 && show()).observe(out);"
        "setTimeout(() => out.style.width = '70px', 1000)"},
       {"/comes-into-view",
        "out.hidden = true; setTimeout(() => out.hidden = false, 1000);"
        "new IntersectionObserver(([e]) => e.isIntersecting && show()).observe(out)"},
       {"/lazy-picture", "out.innerHTML = '<img loading=lazy src=/lazy.png>'; out.firstChild.onload = show"},
       {"/blocked", "new FontFace('f', 'url(/font)').load().catch(() => setTimeout(show, 1000))"},
       {"/picture", "Object.assign(new Image(), {onload: show, src: '/picture.png'})"}},
      "<style>@keyframes fade { from { opacity: 0 } }</style>");

  rig.app("/animate",
          kContent + "app.style.opacity = 0; app.animate({opacity: 1}, {duration: 900, fill: 'forwards'})");
  CHECK_THAT(captured(rig.render("/animate")).html, has("opacity: 1"));
}

TEST_CASE("many pages get their frames at once, beside pages that need none", "[render]") {
  Rig rig;
  rig.app("/",
          kContent +
              "out.style.animation = 'fade 1s'; out.onanimationend = () =>"
              "new IntersectionObserver(show).observe(out)",
          "<style>@keyframes fade { from { opacity: 0 } }</style>");
  rig.app("/plain", kContent + "show()");
  for (int round = 0; round < 3; ++round) {
    for (const auto& [path, render] : rig.render_all({"/?1", "/?2", "/?3", "/?4", "/?5", "/?6", "/plain"}))
      CHECK_THAT(captured(render).html, has("Blue kettle"));
  }
  // Only the first round can have begun in tabs that draw nothing.
  CHECK(rig.origin.requests("/?").size() <= 4 * 6UL);
  CHECK(rig.metrics.browser_restarts("crashed").Value() == 0);
}

TEST_CASE("skipped time costs no real time", "[render]") {
  Rig rig;
  // The origin sees real time, whatever the page's clock says.
  rig.app("/",
          kContent + "fetch('/status/204?a').then(() => setTimeout(() => fetch('/status/204?b'), 4900))");
  captured(rig.render("/"));
  const auto requests = rig.origin.requests("/status/204");
  REQUIRE(requests.size() == 2);
  CHECK(requests[1].at - requests[0].at < 4800ms);
}

TEST_CASE("no deadline fires while its answer is awaited", "[render]") {
  Rig rig;
  const SocketServer sockets("hello");
  rig.settings.api_origins = {sockets.url()};
  rig.origin.set("/slow", {.body = "{}", .delay = 300ms});
  rig.origin.set("/slow.js", {.body = "", .type = "text/javascript", .delay = 300ms});
  rig.origin.set("/w.js",
                 {.body = "onmessage = () => setTimeout(postMessage, 400, 1)", .type = "text/javascript"});
  Scripts scripts{
      {"/fetch", "fetch('/slow').then(r => r.json())"},
      {"/xhr",
       "new Promise(onload => { const r = new XMLHttpRequest(); r.open('GET', '/slow'); r.onload = onload; "
       "r.send() })"},
      {"/import", "import('/slow.js')"},
      {"/worker",
       "new Promise(done => Object.assign(new Worker('/w.js'), {onmessage: done}).postMessage(1))"},
      {"/socket", "new Promise(done => new WebSocket('ws" + sockets.url().substr(4) + "').onmessage = done)"},
      {"/database", "new Promise(done => indexedDB.open('a').onsuccess = done)"},
      {"/caches", "caches.open('a').then(cache => cache.match('/'))"},
      {"/lock", "navigator.locks.request('a', () => {})"},
      {"/crypto", "crypto.subtle.digest('SHA-256', new Uint8Array(2e7))"}};
  for (auto& [path, script] : scripts) {
    // It begins inside a skip, where the daemon has not yet heard of it.
    script.insert(0, "setTimeout(() => { const deadline = setTimeout(() => app.append('Too late'), 4000);");
    script += ".then(() => { clearTimeout(deadline); show() }) }, 300)";
  }
  check_each_shows(rig, scripts);
}

TEST_CASE("a placeholder beside content waits for a socket's first answer", "[render]") {
  Rig rig;
  const SocketServer sockets("hello");
  rig.settings.api_origins = {sockets.url()};
  check_each_shows(rig, {{"/", "out.textContent = 'Loading...'; new WebSocket('ws" + sockets.url().substr(4) +
                                   "').onmessage = show"}});
}

TEST_CASE("skipping does not multiply a poll's requests", "[render]") {
  Rig rig;
  check_each_shows(rig,
                   {{"/interval", "setInterval(() => fetch('/status/204?a'), 500); setTimeout(show, 4900)"},
                    {"/loop",
                     "setTimeout(show, 4900); (async () => { for (;;) { await fetch('/status/204?b');"
                     "await new Promise(done => setTimeout(done, 500)) } })()"}});
  // Ten rounds fit in that page time. Only three are hurried, and any others take their real time.
  for (const char* poll : {"/status/204?a", "/status/204?b"}) {
    const auto rounds = rig.origin.requests(poll);
    REQUIRE(rounds.size() >= 3);
    CHECK(std::ssize(rounds) <= 4 + (rounds.back().at - rounds.front().at) / 500ms);
  }
}

TEST_CASE("a timer that leaves a page which has shown its content is no redirect", "[render]") {
  Rig rig;
  check_each_shows(
      rig, {{"/location", "show(); setTimeout(() => location = '/home', 3000)"},
            {"/reload", "show(); setTimeout(() => location.reload(), 3000)"},
            {"/countdown", "show(); let n = 30; setInterval(() => --n || location.assign('/home'), 100)"},
            {"/router",
             "show(); setTimeout(() => { history.pushState(0, '', '/home'); app.textContent = 'Too late' }, "
             "3000)"}});
  CHECK(rig.origin.requests("/home").empty());

  rig.app("/at-once", kContent + "setTimeout(() => location = '/home', 50)");
  rig.app("/nothing-shown", "setTimeout(() => location = '/home', 3000)");
  for (const char* path : {"/at-once", "/nothing-shown"}) CHECK(captured(rig.render(path)).status == 302);
}

TEST_CASE("lazy content adds to a page, and does not change which page it is", "[render]") {
  Rig rig;
  const std::string next = R"js(const next = () => {
    show();
    document.title = 'Too late';
    document.querySelector('link').remove();
    document.head.insertAdjacentHTML('beforeend',
      '<link rel=canonical href="Too late"><meta property=og:title content="Too late">');
    history.replaceState(null, '', '/next');
  };
  document.head.insertAdjacentHTML('beforeend', '<link rel=canonical href=/first>');
  setTimeout(() => document.title = 'First', 1000);)js";
  const Scripts scripts{
      {"/observer", next + "new IntersectionObserver(([e]) => e.isIntersecting && next()).observe(app)"},
      {"/throttled",
       next + "let timer; onscroll = () => timer ||= setTimeout(() => scrollY > 3000 && next(), 250)"}};
  check_each_shows(rig, scripts, "<div style='height: 5000px'></div>");
  for (const auto& [path, script] : scripts)
    CHECK_THAT(captured(rig.render(path)).html, has("<title>First</title>") && has(R"(href="/first")"));
}

}  // namespace prerenderd::test
