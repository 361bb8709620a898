#include "scheduler/render/readiness.h"
#include "support/catch.h"

namespace prerenderd {
namespace {

// A page whose DOM last changed when the render began.
struct Scene {
  Instant start = Instant() + 1h;
  Readiness::Terms waiting{.began = start, .timeout = 20s, .quiet = 100ms};
  std::optional<Readiness> readiness;
  Traffic traffic{start};
  PageState page{.parsed = true, .loaded = true};

  Scene& showing(std::size_t text, std::size_t scripted, bool placeholder = false) {
    page.text = text;
    page.scripted_text = scripted;
    page.placeholder = placeholder;
    return *this;
  }
  void ask(const std::string& path, Duration at, bool own = true, Traffic::Kind kind = Traffic::Kind::data) {
    traffic.begin(path, {.kind = kind, .url = "https://shop.example" + path, .own = own, .began = start + at},
                  std::hash<std::string>()(path));
  }
  void answered(const std::string& path, int status, Duration at = 0s, bool own = true) {
    ask(path, at, own);
    traffic.answer(path, status, start + at);
    traffic.end(path, start + at);
  }
  Step step_at(Duration at) {
    if (!readiness) readiness.emplace(waiting);
    page.since_change = at;
    return readiness->next(page, traffic, start + at);
  }
  bool ready_at(Duration at) { return step_at(at).kind == Step::Kind::capture; }
  bool rejected() const { return reason_to_reject(page, traffic).has_value(); }
};

}  // namespace

TEST_CASE("render.quiet asks for a time of stillness", "[readiness]") {
  Scene scene;
  scene.showing(500, 500);
  CHECK(!scene.ready_at(99ms));
  CHECK(scene.ready_at(100ms));
  scene.answered("/api", 200, 150ms);
  CHECK(!scene.ready_at(249ms));
  CHECK(scene.ready_at(250ms));
  scene.page.busy = true;
  CHECK(!scene.ready_at(1s));
  CHECK(scene.ready_at(4s));
}

TEST_CASE("how long a pending request holds a page depends on what the page shows", "[readiness]") {
  Scene scene;
  scene.ask("/api", 0s);
  CHECK(!scene.showing(11, 11).ready_at(kPatience - 1ms));
  CHECK(scene.ready_at(kPatience));
  CHECK(scene.showing(800, 0).ready_at(kPatience));

  CHECK(!scene.showing(800, 800, true).ready_at(9s));
  CHECK(scene.ready_at(10s));

  CHECK(!scene.showing(0, 0).ready_at(1h));
  CHECK(!scene.showing(20, 0).ready_at(1h));
  CHECK(!scene.showing(300, 10, true).ready_at(1h));
}

TEST_CASE("the site's own script is not taken for a long poll", "[readiness]") {
  const bool own = GENERATE(true, false);
  Scene scene;
  scene.ask("/app.js", 0s, own, Traffic::Kind::script);
  CHECK(scene.showing(800, 0).ready_at(9s) == !own);
}

TEST_CASE("polls do not hold a page, and a slow waterfall does", "[readiness]") {
  Scene scene;
  scene.showing(30, 30);
  SECTION("the same request") {
    for (auto at = 0ms; at <= 300ms; at += 50ms) scene.answered("/poll", 200, at);
    CHECK(scene.ready_at(300ms));
  }
  SECTION("a new query each time") {
    for (auto at = 0ms; at <= 3200ms; at += 50ms) {
      scene.answered("/poll?" + std::to_string(at.count()), 200, at);
      CHECK(scene.ready_at(at) == (at >= kPatience + 100ms));
    }
  }
  SECTION("one request after another") {
    scene.answered("/session", 200, 2s);
    scene.ask("/product", 2s);
    CHECK(!scene.ready_at(4s));
  }
}

TEST_CASE("a finished page is ready at once, unless the network moved during the look", "[readiness]") {
  Scene scene;
  scene.waiting.quiet = 0s;
  CHECK(scene.showing(500, 500).ready_at(0s));
  scene.answered("/api", 200, 11ms);
  CHECK(!scene.ready_at(10ms));
  CHECK(scene.ready_at(11ms));
}

TEST_CASE("the clock skips within its horizon, and never while something real is awaited", "[readiness]") {
  using enum Step::Kind;
  Scene scene;
  scene.showing(500, 500).page.next_in = 2s;
  CHECK(scene.step_at(1s).kind == skip);
  SECTION("a request") {
    scene.ask("/api", 1s);
    CHECK(scene.step_at(3s).kind == wait);
  }
  SECTION("storage") {
    scene.page.work_age = 1s;
    CHECK(scene.step_at(1s).kind == wait);
  }
  SECTION("a worker or socket") {
    scene.page.question_age = 2s;
    CHECK(scene.step_at(2s).kind == wait);
    scene.page.question_age = kPatience;
    CHECK(scene.step_at(kPatience).kind == skip);
    scene.page.placeholder = true;
    CHECK(scene.step_at(9s).kind == wait);
  }
  SECTION("the horizon, which lazy content moves") {
    scene.page.ahead = kHorizon - 1s;
    CHECK(scene.step_at(1s).kind == capture);
    scene.page.lazy = true;
    const Step step = scene.step_at(1s);
    CHECK((step.kind == reveal && step.pin));
    CHECK(scene.step_at(1s).kind == skip);
  }
}

TEST_CASE("prerenderReady = true gives pending requests a second", "[readiness]") {
  Scene scene;
  scene.showing(500, 500).page.ready_flag = false;
  CHECK(!scene.ready_at(4s));
  scene.ask("/api", 4s);
  scene.page.ready_flag = true;
  CHECK(!scene.ready_at(4s));
  CHECK(!scene.ready_at(4999ms));
  CHECK(scene.ready_at(5s));
}

TEST_CASE("a declared status overrides prerenderReady = false and wait_for", "[readiness]") {
  Scene scene;
  scene.waiting.wait_for = ".price";
  scene.showing(500, 500).page.ready_flag = GENERATE(false, true);
  CHECK(!scene.ready_at(1h));
  scene.page.declares_status = true;
  CHECK(scene.ready_at(1h));
}

TEST_CASE("a placeholder alone is never ready, but a small plain page is at once", "[readiness]") {
  Scene scene;
  CHECK(!scene.showing(0, 0, true).ready_at(1h));
  CHECK(scene.showing(5, 0).ready_at(100ms));
  scene.page.question_age = 2s;
  CHECK(!scene.ready_at(2s));
  CHECK(scene.ready_at(4s));
  scene.page.question_age.reset();
  scene.page.has_timers = true;
  CHECK(!scene.showing(5, 0, true).ready_at(9s));
}

TEST_CASE("a failure rejects only a page with next to no content", "[readiness]") {
  Scene scene;
  CHECK(!scene.showing(5, 0).rejected());
  scene.answered("/ads", 500, 0s, false);
  CHECK(!scene.rejected());
  CHECK(scene.showing(0, 0, true).rejected());
  CHECK(!reason_to_doubt_redirect(scene.traffic));

  scene.answered("/api?key=secret", 503);
  CHECK(reason_to_reject(scene.page, scene.traffic) ==
        "next to no content after https://shop.example/api answered 503");
  CHECK(reason_to_doubt_redirect(scene.traffic));
  CHECK(scene.showing(5, 0).rejected());
  CHECK(!scene.showing(11, 11).rejected());
  CHECK(!scene.showing(300, 300, true).rejected());
  scene.page.apologises = true;
  CHECK(scene.showing(30, 30).rejected());
  CHECK(!scene.showing(900, 900).rejected());
  scene.page.declares_status = true;
  CHECK(!scene.showing(0, 0).rejected());
}

}  // namespace prerenderd
