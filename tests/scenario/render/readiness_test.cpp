#include <nlohmann/json.hpp>

#include "rig.h"
#include "scheduler/base/headers.h"

namespace prerenderd::test {
namespace {

std::string sample(const std::string& name) {
  return read_file(PRERENDERD_SOURCE_DIR "/tests/scenario/render/pages/" + name);
}

const std::string kShow = "app.textContent = 'Blue ' + 'kettle';";
const Origin::Reply kProduct{.body = R"({"name": "Blue kettle"})", .type = "application/json"};

Origin::Reply slow(Origin::Reply reply, Duration delay) {
  reply.delay = delay;
  return reply;
}

std::string show_from(const std::string& path) {
  return "fetch('" + path + "').then(r => r.json()).then(p => app.textContent = p.name)";
}

}  // namespace

TEST_CASE("each sample page gives its expected result", "[render]") {
  Rig rig;
  // Full Chrome has no frame control. It is tried where it is installed.
  const std::string browser = GENERATE("", "chromium");
  if (!browser.empty() && !find_program(browser)) return;
  rig.settings.render.browser = browser;
  rig.origin.set("/api/products/7", kProduct);
  for (const int delay : {300, 400})
    rig.origin.set("/delay/" + std::to_string(delay), slow({}, Duration(delay)));
  const auto expectations = nlohmann::json::parse(sample("expected.json"));
  REQUIRE(expectations.size() == 32);
  for (const auto& [name, expected] : expectations.items()) {
    CAPTURE(browser, name);
    rig.origin.set("/" + name, {.body = sample(name)});
    rig.settings.render.timeout = name == "never-ready.html" ? 3s : 40s;
    const auto began = Clock::now();
    const Render render = rig.render("/" + name);
    if (expected.contains("not_stored")) {
      failure_of(render);
    } else if (expected.contains("redirect_ends_with")) {
      CHECK(captured(render).status == expected.value("statuses", std::vector{302}).front());
      CHECK(header_value(captured(render).headers, "location") ==
            rig.origin.url(expected["redirect_ends_with"]));
    } else {
      CHECK(captured(render).status == expected["status"]);
      CHECK(captured(render).html.size() <= expected.value("max_bytes", kMaxSnapshotBytes));
      for (const auto& part : expected["has"]) CHECK_THAT(captured(render).html, has(part));
      for (const auto& part : expected.value("lacks", nlohmann::json()))
        CHECK_THAT(captured(render).html, lacks(part));
      // From the page's first request, so that starting a browser on a busy machine does not count.
      const auto asked = std::max(began, rig.origin.requests("/" + name).at(0).at);
      CHECK(Seconds(Clock::now() - asked).count() < expected["within_s"].get<double>());
    }
  }
}

TEST_CASE("what never ends does not cost the timeout", "[render]") {
  Rig rig;
  rig.origin.set("/idle.js", {.body = "setInterval(() => postMessage(1), 20)", .type = "text/javascript"});
  const std::map<std::string, std::string> scripts{
      {"/poll", "setInterval(() => fetch('/status/204'), 30)"},
      {"/busted-poll", "setInterval(() => fetch('/status/204?' + Math.random()), 60)"},
      {"/events", "new EventSource('/hang')"},
      {"/socket", "new WebSocket(location.origin.replace('http', 'ws') + '/hang')"},
      {"/worker", "new Worker('/idle.js')"},
      {"/dialogs", "alert('\\ud800'); confirm('a'); prompt('b')"},
      {"/clock",
       "const c = app.appendChild(document.createElement('b'));"
       "(function tick() { c.textContent = Date.now(); setTimeout(tick, 30) })()"},
      {"/frame", "app.appendChild(document.createElement('iframe')).src = '/hang'"}};
  std::vector<std::string> paths;
  for (const auto& [path, script] : scripts) {
    rig.app(path, kShow + script);
    paths.push_back(path);
  }
  // Half of it is when any page with content is taken as it is.
  rig.settings.render.timeout = 120s;
  const auto began = Clock::now();
  for (const auto& [path, render] : rig.render_all(paths)) {
    CAPTURE(path);
    CHECK_THAT(captured(render).html, has("Blue kettle"));
  }
  CHECK(Clock::now() - began < 40s);
}

TEST_CASE("a shell waits for its content, however it comes", "[render]") {
  Rig rig;
  rig.origin.set("/slow.json", slow(kProduct, 4500ms));
  rig.origin.set("/quick.json", slow(kProduct, 400ms));
  rig.origin.set("/slow.js", {.body = kShow, .type = "text/javascript", .delay = 4500ms});
  rig.origin.set("/fetcher.js", {.body = "fetch('/slow.json').then(r => r.json()).then(postMessage)",
                                 .type = "text/javascript"});
  const std::string menu = "<nav>" + std::string(900, 'm') + "</nav>";
  rig.app("/slow", show_from("/slow.json"));
  rig.app("/menu", show_from("/slow.json"), menu);
  rig.app("/spinner", "app.innerHTML = '<h1>The shop</h1><i class=spinner></i>';" + show_from("/slow.json"));
  rig.origin.set("/any-language", {.body = "<p id=app2>Augnablik</p><script>const app = app2;" +
                                           show_from("/slow.json") + "</script>"});
  rig.app("/chunk", "document.head.appendChild(document.createElement('script')).src = '/slow.js'");
  rig.app("/worker", "new Worker('/fetcher.js').onmessage = e => app.textContent = e.data.name");
  rig.app("/timer", "setTimeout(() => {" + kShow + "}, 3500)");
  rig.app("/short-timer", "app.textContent = 'The shop'; setTimeout(() => {" + kShow + "}, 400)");
  rig.app("/waterfall",
          "app.textContent = 'The shop'; fetch('/quick.json?1').then(r => r.text()).then(() =>" +
              show_from("/quick.json") + ")");
  auto renders =
      rig.render_all({"/slow", "/menu", "/spinner", "/any-language", "/chunk", "/worker", "/timer"});
  // These show text early, so they wait only a little, and must not compete with other tabs.
  for (const char* path : {"/short-timer", "/waterfall"}) renders[path] = rig.render(path);
  for (const auto& [path, render] : renders) {
    CAPTURE(path);
    CHECK_THAT(captured(render).html, has("Blue kettle"));
  }
}

TEST_CASE("lazy content is loaded", "[render]") {
  Rig rig;
  rig.origin.set("/p.json", kProduct);
  const std::string tall = "<p style='height: 6000px'>" + std::string(600, 'x') + "</p>";
  rig.app("/observer",
          "app.textContent = '-'; new IntersectionObserver(([e]) => e.isIntersecting && " +
              show_from("/p.json") + ").observe(app)",
          tall);
  rig.app("/scroll",
          "app.textContent = '-'; addEventListener('scroll', () => scrollY > 4000 && " +
              show_from("/p.json") + ")",
          tall);
  for (const auto& [path, render] : rig.render_all({"/observer", "/scroll"})) {
    CAPTURE(path);
    CHECK_THAT(captured(render).html, has("Blue kettle"));
  }
}

TEST_CASE("a page that did not come up is rejected, and one with its content is not", "[render]") {
  Rig rig;
  rig.origin.set("/p.json", kProduct);
  rig.origin.set("/dropped", {.drop = true});
  rig.origin.set("/gone.js", {.body = "<!doctype html>"});
  const std::string load = "document.head.appendChild(document.createElement('script')).src = ";
  rig.app("/dropped-data", show_from("/dropped"));
  rig.app("/missing-script", load + "'/missing.js'");
  rig.app("/shell-for-script", load + "'/gone.js'");
  rig.app("/throws", "null.name");
  rig.app("/apology", show_from("/status/503") + ".catch(() => app.textContent = 'Something went wrong')");
  rig.app("/other-language", show_from("/status/503") + ".catch(() => app.textContent = 'Villa kom upp')");
  rig.app("/leaves", show_from("/status/500") + ".catch(() => location.href = '/sorry')");
  rig.app("/side", kShow + "fetch('/status/500').then(r => r.json())");
  rig.app("/side-first", "fetch('/status/401').then(() => " + show_from("/p.json") + ")");
  rig.app("/heading", "app.innerHTML = '<h1><a href=#top>Blue kettle</a></h1>'; fetch('/status/404')");
  rig.app("/deleted", show_from("/status/404") + ".catch(() => app.textContent = 'Product not found')");
  rig.app("/side-script", kShow + load + "'/missing.js'");

  auto renders =
      rig.render_all({"/dropped-data", "/missing-script", "/shell-for-script", "/throws", "/apology",
                      "/other-language", "/leaves", "/side", "/side-script", "/heading"});
  // These go on only after an error's body, of which the browser reports no end, so they do not compete.
  for (const char* path : {"/side-first", "/deleted"}) renders[path] = rig.render(path);
  CHECK_THAT(renders["/deleted"].data_gone, has("answered 404"));
  CHECK_THAT(failure_of(renders["/dropped-data"]), has("/dropped failed"));
  CHECK_THAT(failure_of(renders["/missing-script"]), has("/missing.js answered 404"));
  CHECK_THAT(failure_of(renders["/shell-for-script"]), has("/gone.js"));
  CHECK_THAT(failure_of(renders["/throws"]), has("TypeError"));
  CHECK_THAT(failure_of(renders["/apology"]), has("answered 503"));
  CHECK_THAT(failure_of(renders["/other-language"]), has("answered 503"));
  CHECK_THAT(failure_of(renders["/leaves"]), has("answered 500"));
  CHECK_THAT(captured(renders["/heading"]).html, has("Blue kettle"));
  for (const char* path : {"/side", "/side-first", "/side-script"}) {
    CHECK_THAT(captured(renders[path]).html, has("Blue kettle"));
    CHECK(renders[path].data_gone.empty());
  }
}

TEST_CASE("a page that never becomes ready says what it waited for", "[render]") {
  Rig rig;
  rig.request.wait_for = ".price";
  rig.app("/priced", kShow + "setTimeout(() => app.innerHTML += '<b class=price>12</b>', 900)");
  CHECK_THAT(captured(rig.render("/priced")).html, has(">12<"));

  rig.settings.render.timeout = 4s;
  rig.app("/unpriced", kShow);
  CHECK_THAT(failure_of(rig.render("/unpriced")), has("wait_for (.price)"));

  rig.request.wait_for = "";
  rig.app("/pending", show_from("/hang?key=hidden"));
  auto renders = rig.render_all({"/pending", "/hang"});
  CHECK_THAT(failure_of(renders["/pending"]), has("/hang did not answer"));
  failure_of(renders["/hang"], RenderFailure::Kind::origin_down);
}

}  // namespace prerenderd::test
