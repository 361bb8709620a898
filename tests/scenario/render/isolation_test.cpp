#include <atomic>

#include "rig.h"
#include "support/wait.h"

namespace prerenderd::test {
namespace {

// Gives what it finds of an earlier page, and then leaves something everywhere, also as it goes.
constexpr const char* kLitter = R"js(
  async function litter() {
    const root = await navigator.storage.getDirectory();
    const found = [
      document.cookie, await (await fetch('/cookies')).text(), ...Object.keys(localStorage),
      ...Object.keys(sessionStorage), name, history.state, ...await caches.keys(),
      ...(await indexedDB.databases()).map(base => base.name), ...await Array.fromAsync(root.keys()),
      ...(await navigator.locks.query()).held.map(lock => lock.name), ...await navigator.storageBuckets.keys(),
      window.global, top === window && document.referrer,
      top === window && navigation.entries().filter(entry => entry.url !== 'about:blank').length > 1 && 'history',
    ].filter(Boolean);

    const write = key => {
      document.cookie = `${key}=1; max-age=3600`;
      localStorage[key] = sessionStorage[key] = name = window.global = key;
      indexedDB.open(key);
      return caches.open(key);
    };
    await write('early');
    await fetch('/set-cookie');
    await root.getFileHandle('file', {create: true});
    await navigator.storageBuckets.open('bucket');
    await new Promise(held => navigator.locks.request('lock', () => new Promise(held)));
    history.pushState('state', '', '#more');
    setInterval(write, 1000, 'timer');
    for (const type of ['pagehide', 'unload', 'visibilitychange']) {
      addEventListener(type, () => {
        write(type);
        fetch('/set-cookie?leaving', {keepalive: true});
      }, true);
    }
    return `found [${found}]`;
  })js";

Origin::Reply script(std::string body, http::Headers headers = {}) {
  return {.body = std::move(body), .type = "text/javascript", .headers = std::move(headers)};
}

void serve_litter(Origin& origin) {
  origin.set("/litter.js", script(kLitter));
  origin.set("/set-cookie", {.body = "set", .headers = {{"set-cookie", "server=1; HttpOnly; Path=/"}}});
  origin.on("/cookies", [](const Origin::Request& request) {
    return Origin::Reply{.body = std::string(http::header(request.headers, "cookie"))};
  });
  origin.set("/frame", {.body = "<script src=/litter.js></script>"
                                "<script>litter().then(text => parent.postMessage(text, '*'))</script>"});
}

// A tab passes its HTTP cache by for a URL that it has had before.
bool in_warm_tab(const Origin& origin) {
  return http::header(origin.requests("/page").back().headers, "pragma") == "no-cache";
}

}  // namespace

TEST_CASE("a page finds nothing that the one before it left", "[render]") {
  Rig rig;
  const std::string browser = GENERATE("", "chromium");
  if (!browser.empty() && !find_program(browser)) return;
  rig.settings.render.browser = browser;
  serve_litter(rig.origin);
  serve_litter(rig.other_origin());
  const std::string show = "text => app.textContent = text + ` after ${history.length}`";
  const auto framed = [&](const std::string& url) {
    return "new Promise(done => onmessage = e => done(e.data)).then(" + show +
           "); app.after(Object.assign(document.createElement('iframe'), {src: '" + url + "'}))";
  };
  const auto check = [&](const std::string& code, bool stays_warm) {
    CAPTURE(browser, code);
    rig.app("/page", code, "<script src=/litter.js></script>");
    const std::string first = captured(rig.render("/page")).html;
    CHECK_THAT(first, has("found []"));
    for (int round = 0; round < 3; ++round) {
      CHECK(captured(rig.render("/page")).html == first);
      CHECK(in_warm_tab(rig.origin) == stays_warm);
    }
  };
  check("litter().then(" + show + ")", true);
  check(framed("/frame"), true);
  check(framed(rig.other_origin().url("/frame")), false);
  CHECK(rig.origin.requests("/set-cookie?leaving").empty());
}

TEST_CASE("a tab is not used again after a worker, a dialog or a password", "[render]") {
  Rig rig;
  rig.origin.set("/w.js", script("postMessage(1)"));
  rig.origin.set("/shared.js", script("onconnect = e => e.ports[0].postMessage(1)"));
  const std::string code =
      GENERATE("new Worker('/w.js').onmessage = show", "alert(1); show()",
               "new SharedWorker('/shared.js').port.onmessage = show",
               "const r = new XMLHttpRequest(); r.open('GET', '/status/200', true, 'a', 'b');"
               "r.onload = show; r.send()");
  CAPTURE(code);
  rig.app("/page", "app.textContent = 'Plain'");
  rig.app("/spoiler", "const show = () => app.textContent = 'Blue kettle';" + code);
  captured(rig.render("/page"));
  CHECK_THAT(captured(rig.render("/spoiler")).html, has("Blue kettle"));
  captured(rig.render("/page"));
  CHECK(!in_warm_tab(rig.origin));
}

TEST_CASE("a page is not taken early because the one before it was ready at once", "[render]") {
  Rig rig;
  rig.app("/page", "app.textContent = 'Plain'");
  for (int round = 0; round < 3; ++round) CHECK_THAT(captured(rig.render("/page")).html, has("Plain"));
  rig.app("/page", "app.textContent = 'Too early'; setTimeout(() => app.textContent = 'Blue kettle', 2000)");
  CHECK_THAT(captured(rig.render("/page")).html, has("Blue kettle") && lacks("Too early"));
  CHECK(in_warm_tab(rig.origin));
}

TEST_CASE("an answer that comes after its render sets no cookie in the next", "[render]") {
  Rig rig;
  serve_litter(rig.origin);
  std::atomic<bool> answered = false;
  rig.origin.on("/late", [&](const Origin::Request&) {
    eventually([&] { return !rig.origin.requests("/wait").empty(); });
    answered = true;
    return Origin::Reply{.headers = {{"set-cookie", "late=1"}}};
  });
  rig.origin.on("/wait", [&](const Origin::Request&) {
    eventually([&] { return answered.load(); });
    return Origin::Reply{.delay = 200ms};
  });
  rig.app("/first", "app.textContent = 'First'; fetch('/late', {keepalive: true}); prerenderReady = true");
  rig.app("/second", "fetch('/wait').then(() => app.textContent = `found [${document.cookie}]`)");
  captured(rig.render("/first"));
  CHECK_THAT(captured(rig.render("/second")).html, has("found []"));
}

TEST_CASE("a warm tab takes no document, data or unversioned script from a cache", "[render]") {
  Rig rig;
  rig.request.record_requests = GENERATE(false, true);
  const bool keeps_assets = GENERATE(true, false);
  if (!keeps_assets) rig.settings.render.asset_cache.count = 0;
  const http::Headers::value_type for_an_hour{"cache-control", "max-age=3600"};
  for (const std::string version : {"1", "2", "3"}) {
    rig.origin.set("/page",
                   {.body = "<p id=app>Loading</p><script>parts = ['page " + version +
                            "']</script><script src=/latest.js></script><script src=/plain.js></script>"
                            "<script type=module src=/module.js></script>",
                    .headers = {for_an_hour}});
    const std::string bundle = "/bundle.3f2a9c1b" + version + ".js";
    rig.origin.set("/latest.js", {.status = 301, .headers = {{"location", bundle}, for_an_hour}});
    rig.origin.set(bundle, script("parts.push('bundle " + version + "')", {for_an_hour}));
    rig.origin.set("/plain.js", script("parts.push('plain " + version + "')", {for_an_hour}));
    rig.origin.set("/module.js", script("app.textContent = [...parts, 'module " + version +
                                            "', await (await fetch('/data', {cache: 'force-cache'})).text()]",
                                        {for_an_hour}));
    rig.origin.set("/data", {.body = "data " + version, .headers = {for_an_hour}});
    std::string expected = "page #,bundle #,plain #,module #,data #";
    std::ranges::replace(expected, '#', version[0]);
    CHECK_THAT(captured(rig.render("/page")).html, has(expected));
    CHECK(in_warm_tab(rig.origin) == (version != "1"));
  }
}

}  // namespace prerenderd::test
