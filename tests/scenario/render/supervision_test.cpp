#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "rig.h"
#include "support/wait.h"

namespace prerenderd::test {
namespace {

namespace fs = std::filesystem;
using Kind = RenderFailure::Kind;

// The running processes whose command line names a profile under this folder, which only this test uses.
std::vector<pid_t> browsers_under(const std::string& folder) {
  return processes_naming("--user-data-dir=" + folder + "/");
}

pid_t group_under(const std::string& folder) {
  const auto processes = browsers_under(folder);
  REQUIRE(!processes.empty());
  const pid_t group = getpgid(processes.front());
  REQUIRE(group > 1);
  REQUIRE(group != getpgrp());
  return group;
}

Task<> until(Loop& loop, std::function<bool()> done) {
  const auto deadline = Clock::now() + 30s;
  while (!done() && Clock::now() < deadline) co_await loop.sleep(20ms);
}

bool eventually(Rig& rig, const std::function<bool()>& done) {
  rig.loop.run(until(rig.loop, done));
  return done();
}

struct Shop : Rig {
  Shop() { app("/", "app.textContent = 'Blue kettle'"); }
  void renders_well() { CHECK_THAT(captured(render("/")).html, has("Blue kettle")); }
  double restarts(std::string_view reason) const { return metrics.browser_restarts(reason).Value(); }
  bool no_browser() const { return browsers_under(settings.state_dir).empty(); }
};

}  // namespace

TEST_CASE("the browser runs in the background, and the daemon does not", "[render]") {
  Shop shop;
  const int own_policy = sched_getscheduler(0);
  const int own_niceness = getpriority(PRIO_PROCESS, 0);
  shop.renders_well();
  const auto processes = browsers_under(shop.settings.state_dir);
  REQUIRE(processes.size() > 2);
  for (const pid_t process : processes) {
    CHECK(sched_getscheduler(process) == SCHED_BATCH);
    CHECK(getpriority(PRIO_PROCESS, process) >= std::min(own_niceness + 10, 19));
  }
  CHECK(sched_getscheduler(0) == own_policy);
  CHECK(getpriority(PRIO_PROCESS, 0) == own_niceness);
}

TEST_CASE("the browser is recycled by count, with no render lost", "[render]") {
  Shop shop;
  shop.settings.render.recycle.renders = 2;
  for (const auto& [path, render] : shop.render_all({"/?1", "/?2", "/?3"})) captured(render);
  CHECK(shop.restarts("renders") == 1);
  CHECK(shop.origin.requests("/?").size() == 3);
  shop.close();
  CHECK(shop.no_browser());
  CHECK(fs::is_empty(fs::path(shop.settings.state_dir) / "browser"));
}

TEST_CASE("the browser is recycled by age and by memory", "[render]") {
  Shop shop;
  const std::string reason = GENERATE("age", "memory");
  if (reason == "age") shop.settings.render.recycle.age = 1s;
  if (reason == "memory") shop.settings.render.recycle.memory.count = 1 << 20;
  shop.renders_well();
  CHECK(eventually(shop, [&] { return shop.no_browser(); }));
  CHECK(shop.restarts(reason) == 1);
}

TEST_CASE("a killed or hung browser is replaced, and its render is done again", "[render]") {
  Shop shop;
  shop.renders_well();
  const pid_t first = group_under(shop.settings.state_dir);
  Render interrupted;
  TaskGroup renders(shop.loop);
  shop.origin.set("/slow", {.body = "<p>Late", .delay = 1h});
  renders.spawn("render", shop.render_into("/slow", interrupted));
  REQUIRE(eventually(shop, [&] { return !shop.origin.requests("/slow").empty(); }));
  shop.origin.set("/slow", {.body = "<p>Late"});
  kill(-first, SIGKILL);
  shop.loop.run(renders.join());
  CHECK_THAT(captured(interrupted).html, has("Late"));
  CHECK(eventually(shop, [&] { return shop.restarts("crashed") == 1; }));

  kill(-group_under(shop.settings.state_dir), SIGSTOP);
  shop.renders_well();
  CHECK(shop.restarts("hung") == 1);
  shop.close();
  CHECK(shop.no_browser());
}

TEST_CASE("a script that never stops costs one render, not the browser", "[render]") {
  Shop shop;
  shop.renders_well();
  shop.app("/spin", "for (;;);");
  shop.settings.render.timeout = 3s;
  CHECK_THAT(failure_of(shop.render("/spin")), has("never became ready"));
  shop.settings.render.timeout = 40s;
  shop.renders_well();
  CHECK(shop.restarts("hung") + shop.restarts("crashed") == 0);
}

TEST_CASE("a page that allocates without end fails alone", "[render]") {
  Shop shop;
  shop.settings.render.memory.count = 300 << 20;
  // The loop ends by itself at 2 GB, should the limit not work.
  const std::string fill = GENERATE("new Uint8Array(1e7).fill(1)", "new Array(1e6).fill(0.5)");
  shop.app("/greedy", "const all = []; while (all.length < 200) all.push(" + fill + "); for (;;);");
  shop.app("/patient", "fetch('/gate').then(() => app.textContent = 'Blue kettle')");
  shop.origin.on("/gate", [&](const Origin::Request&) {
    test::eventually([&] { return !shop.origin.requests("/after").empty(); });
    return Origin::Reply();
  });
  Render patient;
  TaskGroup renders(shop.loop);
  renders.spawn("render", shop.render_into("/patient", patient));
  CHECK_THAT(failure_of(shop.render("/greedy"), Kind::failed), has("render.memory"));
  shop.render("/after");
  shop.loop.run(renders.join());
  CHECK_THAT(captured(patient).html, has("Blue kettle"));
  CHECK(shop.origin.requests("/patient").size() == 1);
  CHECK(shop.restarts("memory") + shop.restarts("crashed") == 0);
}

TEST_CASE("closing fails what is in flight, and stale profiles go at the start", "[render]") {
  Shop shop;
  const auto stale = fs::path(shop.settings.state_dir) / "browser" / "77";
  fs::create_directories(stale);
  Render render;
  TaskGroup renders(shop.loop);
  renders.spawn("render", shop.render_into("/hang", render));
  REQUIRE(eventually(shop, [&] { return !shop.origin.requests("/hang").empty(); }));
  CHECK(!fs::exists(stale));
  shop.close();
  shop.loop.run(renders.join());
  failure_of(render, Kind::failed);
  CHECK(shop.no_browser());
  failure_of(shop.render("/"), Kind::failed);
}

TEST_CASE("a browser that is missing or does not start gives a clear error", "[render]") {
  Shop shop;
  shop.settings.render.browser = "/no/such/browser";
  const auto settings = [&] { return std::make_shared<config::Settings>(shop.settings); };
  CHECK_THROWS_WITH(make_chromium_renderer(shop.loop, shop.metrics, settings), has("render.browser"));

  shop.settings.render.browser = shop.scratch.write("broken", "#!/bin/sh\necho 'No usable sandbox!' >&2\n");
  fs::permissions(shop.settings.render.browser, fs::perms::owner_all);
  CHECK_THAT(failure_of(shop.render("/"), Kind::failed), has("No usable sandbox!") && has("render.sandbox"));
}

TEST_CASE("the render command prints a snapshot, and no browser outlives its kill -9", "[render][command]") {
  Shop shop;
  const auto start = [&](const std::string& path) {
    return Program({PRERENDERD_BINARY, "render", shop.origin.url(path), "--device", "mobile"},
                   {{"TMPDIR", shop.settings.state_dir}});
  };
  const Program good = start("/");
  CHECK(good.wait() == 0);
  CHECK_THAT(good.out(), has("Blue kettle") && lacks("<script"));
  CHECK_THAT(good.err(), has("status: 200"));

  shop.app("/broken", "null.name");
  const Program broken = start("/broken");
  CHECK(broken.wait() == 1);
  CHECK(broken.out().empty());
  CHECK_THAT(broken.err(), has("rejected: "));

  CHECK(start("/status/500").wait() == 1);

  const Program killed = start("/hang");
  REQUIRE(eventually(shop, [&] { return !shop.origin.requests("/hang").empty(); }));
  REQUIRE(!shop.no_browser());
  killed.process().signal(SIGKILL);
  CHECK(eventually(shop, [&] { return shop.no_browser(); }));
}

}  // namespace prerenderd::test
