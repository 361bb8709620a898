#include "storage/hints.h"
#include "storage/invalidations.h"
#include "storage/janitor.h"
#include "storage/passes.h"
#include "storage/triggers.h"
#include "store.h"
#include "support/catch.h"

using namespace prerenderd;
using enum ProbeOutcome;
using test::kVerified;
using test::Store;

namespace {

Fields price(int amount) {
  return {{"price", std::to_string(amount)}};
}

// Page 1, rendered from source 1 at a price of 10, and verified.
struct Watched : Store {
  Watched() {
    add(1);
    render(1, "10", {saw(source(1), price(10))});
    probe(1, price(10));
  }
  std::size_t trigger() { return storage::trigger(db, {{key(1).id}}, false); }
  std::size_t backlog() { return storage::read_backlog(db, 10'000).size(); }
};

}  // namespace

TEST_CASE_METHOD(Watched, "a change is recorded once, and its baseline only with the trigger", "[changes]") {
  CHECK(due_in_seconds(1) == Approx(7 * 86400).margin(60));
  CHECK(probe(1, price(12)) == changed);
  CHECK(probe(1, price(12)) == unchanged);
  CHECK(report(1)["outdated"] == true);
  CHECK(report(1)["generation"] == 1);
  CHECK(report(1)["sources"][0]["last_change"][0]["to"] == "12");
  CHECK(postgres.number("SELECT version FROM baselines") == 0);
  CHECK(claim().empty());

  db.script("ALTER TABLE baselines ADD CONSTRAINT broken CHECK (version = 0)");
  CHECK_THROWS_AS(trigger(), storage::Error);
  CHECK(backlog() == 1);
  CHECK(claim().empty());

  db.script("ALTER TABLE baselines DROP CONSTRAINT broken");
  CHECK(trigger() == 1);
  CHECK(postgres.number("SELECT version FROM baselines") == 1);
  CHECK(store(result(claim().at(0), "12", {saw(source(1), price(12))})).since_detection);
  CHECK(report(1)["outdated"] == false);
  CHECK(backlog() == 0);
}

TEST_CASE_METHOD(Watched, "a render that began before a change does not clear it", "[changes]") {
  const Lease early = lease(1);
  probe(1, price(12));
  const bool triggered_meanwhile = GENERATE(true, false);
  if (triggered_meanwhile) trigger();
  CHECK(claim().empty());
  store(result(early, "10", {saw(source(1), price(10))}));
  CHECK(report(1)["outdated"] == true);
  trigger();
  CHECK(claim().size() == 1);
  CHECK(probe(1, price(12)) == unchanged);
}

TEST_CASE_METHOD(Watched, "a first render that a shared source's change overtook is outdated", "[changes]") {
  add(2);
  const Lease early = lease(2);
  probe(1, price(12));
  store(result(early, "10", {saw(source(1), price(10))}));
  CHECK(report(2)["outdated"] == true);
  CHECK(backlog() == 2);
}

TEST_CASE_METHOD(Watched, "a page rendered meanwhile needs no trigger", "[changes]") {
  probe(1, price(12));
  render(1, "12", {saw(source(1), price(12))});
  CHECK(trigger() == 0);
  CHECK(claim().empty());
}

TEST_CASE_METHOD(Watched, "a value that a render saw and that then went back is caught", "[changes]") {
  render(1, "11", {saw(source(1), price(11))});
  CHECK(report(1)["outdated"] == false);
  CHECK(probe(1, price(10)) == changed);
  CHECK(report(1)["outdated"] == true);
}

TEST_CASE_METHOD(Watched, "failed probes trigger nothing, and in time cost the verified interval",
                 "[changes]") {
  for (int i = 0; i < kFailuresUntilUnverified; ++i) {
    CHECK(report(1)["verified"] == true);
    CHECK(record(1, {}).outcomes.at(0) == failed);
  }
  CHECK(due_in_seconds(1) == Approx(86400).margin(60));
  CHECK(backlog() == 0);
  CHECK(probe(1, price(10)) == unchanged);
  CHECK(report(1)["verified"] == true);
}

TEST_CASE_METHOD(Watched, "an edited rule triggers nothing, and verifies nothing until the next render",
                 "[changes]") {
  if (GENERATE(true, false)) {
    CHECK(probe(1, {{"cost", "99"}}, 7) == rebaselined);
  } else {
    bind(1, 2);
    CHECK(probe(2, price(99)) == seeded);
  }
  CHECK(report(1)["outdated"] == false);
  CHECK(report(1)["verified"] == false);
  CHECK(due_in_seconds(1) == Approx(86400).margin(60));
}

TEST_CASE_METHOD(Watched, "a dry run counts a change and leaves it for later", "[changes]") {
  for (int i = 0; i < 2; ++i)
    CHECK(record(1, {Probe::Result::read, {price(12)}}, true).outcomes.at(0) == changed);
  const auto seen = result(lease(1), "12", {saw(source(1), price(12))});
  storage::store_results(db, {{&seen}}, {kVerified, true});
  CHECK(report(1)["outdated"] == false);
  CHECK(probe(1, price(12)) == changed);
}

TEST_CASE_METHOD(Store, "a shared source's change reaches every page once, in short steps", "[changes]") {
  constexpr int kPages = 5000;
  add(0);
  bind(0, 1);
  db.query(
      "INSERT INTO targets (id, url, due_at, listed, demand, asked_at) SELECT n, n, now(), true, n, now() "
      "FROM generate_series(1, $1::int - 1) n",
      {kPages});
  db.query("INSERT INTO baselines SELECT 1, n, 0, 0, 0 FROM generate_series(1, $1::int - 1) n", {kPages});
  probe(1, price(10));
  auto spread = record(1, {Probe::Result::read, {price(12)}}).spread;
  CHECK(spread.detections.size() < kPages / 2);
  while (spread.unfinished) spread = storage::continue_spreading(db, kVerified);
  CHECK(postgres.number("SELECT count(*) FROM targets WHERE generation = 1") == kPages);
  CHECK(!storage::find_drain_work(db).spreading);

  const TargetId most_requested = storage::read_backlog(db, 1).at(0).target;
  CHECK(most_requested == TargetId{kPages - 1});
  storage::trigger(db, {{most_requested}}, false);
  CHECK(storage::read_backlog(db, kPages).size() == kPages - 1);
}

TEST_CASE_METHOD(Watched, "an invalidation is one row, feeds the backlog, and can be undone", "[changes]") {
  add(12);
  add(2);
  render(12, "12");
  render(2, "2");
  const auto id = storage::invalidate(db, key(1).url, true).value();
  CHECK(backlog() == 0);
  CHECK(report(12)["withheld"] == true);
  CHECK(report(2)["outdated"] == false);
  while (storage::feed_invalidations(db)) continue;
  CHECK(backlog() == 2);

  render(12, "12");
  CHECK(report(12)["outdated"] == false);
  CHECK(storage::undo_invalidation(db, id));
  CHECK(report(1)["outdated"] == false);
  CHECK(backlog() == 0);
  CHECK(!storage::undo_invalidation(db, id));
}

TEST_CASE_METHOD(Watched, "a hint probes a page that has a source, and triggers one that has none",
                 "[changes]") {
  add(2);
  render(2, "2");
  storage::hint_targets(db, {{key(1).id, key(2).id}});
  CHECK(storage::take_hinted_sources(db, "https://shop.example", 10).size() == 1);
  REQUIRE(backlog() == 1);
  CHECK(storage::read_backlog(db, 1)[0].target == key(2).id);
}

TEST_CASE_METHOD(Watched, "a change that no probe saw costs the route its verified interval", "[changes]") {
  add(2);
  render(2, "10", {saw(source(1), price(10))});
  CHECK(!render(1, "<i>10</i>", {saw(source(1), price(10))}).missed_change);
  CHECK(render(1, "10, sold out", {saw(source(1), price(10))}).missed_change);
  CHECK(report(1)["verified"] == false);
  while (storage::apply_distrust(db, kVerified)) continue;
  CHECK(due_in_seconds(2) == Approx(86400).margin(60));
}

TEST_CASE_METHOD(Watched, "a source that no page uses is removed by the next pass", "[changes]") {
  render(1, "10", {saw(source(2), price(10))});
  storage::DueCursor cursor;
  CHECK(storage::next_due_sources(db, "https://shop.example", std::nullopt, cursor, 10).value().size() == 1);
  CHECK(postgres.number("SELECT sum(id) FROM sources") == 2);
}

TEST_CASE_METHOD(Watched, "a hint triggers a page whose probes fail", "[changes]") {
  record(1, {.failure = "status 307"});
  CHECK(report(1)["sources"][0]["failure"] == "status 307");
  storage::hint_targets(db, {{key(1).id}});
  CHECK(backlog() == 1);
  probe(1, price(10));
  CHECK(report(1)["sources"][0]["failure"].is_null());
}

TEST_CASE_METHOD(Store, "a shell whose sample fails or is gone takes another page", "[changes]") {
  SourceIdentity shell = source(1, "page");
  shell.request.url = key(1).url;
  shell.shell = true;
  for (const int page : {1, 2}) {
    add(page);
    render(page, "page", {saw(shell, {{"scripts", "a.js"}})});
  }
  const bool gone = GENERATE(true, false);
  CHECK(record(1, gone ? Probe{Probe::Result::read, {{{"status", "410"}}}} : Probe{}).outcomes.at(0) ==
        failed);
  CHECK(report(2)["sources"][0]["url"] == key(2).url);
  CHECK(report(1)["outdated"] == gone);
  CHECK(report(2)["outdated"] == false);
}

TEST_CASE_METHOD(Store, "a page that changed after its source failed is believed only if that lasts",
                 "[changes]") {
  const auto menu = [](const char* label) { return saw(source(2, "menu"), {{"/label", label}}); };
  const auto without = [&](int number, const std::string& html, const char* label = "Home") {
    auto made = result(lease(1), html, {menu(label)});
    made.failed_sources = {{SourceId{number}, "/api answered 503"}};
    return store(made).outcome;
  };
  add(1);
  render(1, "10", {saw(source(1, "api"), price(10)), menu("Home")});
  SECTION("a request that it never relied on does not count") {
    CHECK(without(3, "12") == storage::RenderOutcome::stored);
  }
  SECTION("its own source does, for less long if other data changed, and is watched until it recovers") {
    const bool news = GENERATE(true, false);
    const char* label = news ? "Start" : "Home";
    for (int i = 0; i < (news ? 1 : 12); ++i)
      CHECK(without(1, "undefined", label) == storage::RenderOutcome::rejected);
    CHECK(without(1, "undefined", label) == storage::RenderOutcome::stored);
    record(1, {});
    CHECK(report(1)["outdated"] == false);
    probe(1, price(10));
    CHECK(report(1)["outdated"] == true);
  }
}

TEST_CASE_METHOD(Watched, "a page that says its data is gone is believed once that has lasted", "[changes]") {
  const auto says_gone = [&] {
    auto made = result(lease(1), "Not found");
    made.doubt = "/api answered 404";
    return store(made).outcome;
  };
  for (int i = 0; i < kRendersToBelieveGone; ++i) CHECK(says_gone() == storage::RenderOutcome::rejected);
  CHECK(says_gone() == storage::RenderOutcome::stored);
  CHECK(says_gone() == storage::RenderOutcome::unchanged);
}
