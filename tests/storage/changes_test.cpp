#include "scheduler/sitemap/links.h"
#include "storage/incidents.h"
#include "storage/janitor.h"
#include "storage/links.h"
#include "storage/page_list.h"
#include "storage/serving.h"
#include "storage/sites.h"
#include "support/catch.h"
#include "watched.h"

using namespace prerenderd;
using enum ProbeOutcome;
using test::kOneSite;
using test::kVerified;
using test::price;
using test::Store;
using test::Watched;

TEST_CASE_METHOD(Watched, "a change is recorded once, and stays pending until its trigger succeeds",
                 "[changes]") {
  CHECK(due_in_seconds(1) == Approx(7 * 86400).margin(60));
  CHECK(probe(1, price(12)) == changed);
  CHECK(probe(1, price(12)) == unchanged);
  CHECK(report(1)["outdated"] == true);
  CHECK(report(1)["generation"] == 1);
  CHECK(report(1)["sources"][0]["last_change"][0]["to"] == "12");
  CHECK(claim().empty());

  db.script("ALTER TABLE targets ADD CONSTRAINT broken CHECK (priority = 0)");
  CHECK_THROWS_AS(trigger(), storage::Error);
  CHECK(backlog() == 1);
  CHECK(claim().empty());

  db.script("ALTER TABLE targets DROP CONSTRAINT broken");
  CHECK(trigger() == 1);
  CHECK(backlog() == 0);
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
  for (int i = 0; i < kFailuresUntilUnhealthy; ++i) {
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
  storage::store_results(db, {}, {{&seen}}, {kVerified, hold, false, true});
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
  db.query(
      "INSERT INTO baselines (source_id, target_id, version) SELECT 1, n, 0 FROM generate_series(1, $1::int "
      "- 1) n",
      {kPages});
  db.query(R"(INSERT INTO snapshots (target_id, device, etag, html_bytes, text_bytes, status, headers, body)
              VALUES (4999, 0, 0, 0, 0, 200, '', ''))");
  probe(1, price(10));
  CHECK_FALSE(storage::look_up_page(db, {"4999", TargetId{4999}}, Device::desktop, {}).value().outdated);
  auto fan_out = record(1, {Probe::Result::read, {price(12)}}).fan_out;
  CHECK(fan_out.detections.size() < kPages / 2);
  // A page that it has not reached yet is outdated all the same.
  CHECK(fan_out.touched_any);
  CHECK(storage::look_up_page(db, {"4999", TargetId{4999}}, Device::desktop, {}).value().outdated);
  CHECK(storage::target_report(db, {"4999", TargetId{4999}})["outdated"] == true);
  while (fan_out.unfinished) fan_out = storage::continue_fan_outs(db, kVerified);
  CHECK(postgres.number("SELECT count(*) FROM targets WHERE generation = 1") == kPages);
  CHECK(!storage::find_drain_work(db).fan_outs);

  const TargetId most_requested = storage::read_backlog(db, kOneSite, 1).at(0).target;
  CHECK(most_requested == TargetId{kPages - 1});
  storage::trigger(db, {{most_requested}}, false);
  CHECK(storage::read_backlog(db, kOneSite, kPages).size() == kPages - 1);
}

TEST_CASE_METHOD(Watched, "a change of very many pages counts at once, and is written as they are triggered",
                 "[changes]") {
  constexpr int kPages = 30'000;
  db.script(fmt::format(R"(
    INSERT INTO targets (id, url, due_at, listed, rendered_at) SELECT n, n, now(), true, now() FROM generate_series(2, {0}) n;
    INSERT INTO baselines (source_id, target_id, version) SELECT 1, n, 0 FROM generate_series(2, {0}) n; ANALYZE)",
                        kPages));
  const auto go_on = [&] {
    while (storage::continue_fan_outs(db, kVerified).unfinished) continue;
    return postgres.number("SELECT count(backlog_rank) FROM targets");
  };
  const auto trigger_all = [&] {
    db.query("UPDATE targets SET backlog_rank = NULL WHERE backlog_rank IS NOT NULL");
  };
  const auto last_page = [&] {
    return storage::target_report(db, {std::to_string(kPages), TargetId{kPages}});
  };
  probe(1, price(10));
  probe(1, price(12));
  CHECK(go_on() < 25'000);
  CHECK(last_page()["generation"] == 0);
  CHECK(last_page()["outdated"] == true);
  const auto census = storage::take_census(db, 0ms);
  CHECK(census["targets"]["outdated"] == kPages);
  CHECK(census["backlog"]["trigger"] == kPages);
  CHECK(storage::list_pages(db, {.state = "outdated", .after = kPages - 1, .limit = 1})["pages"].size() == 1);

  // A second change lets the last pages have their turn before the first have another.
  trigger_all();
  probe(1, price(14));
  go_on();
  CHECK(last_page()["generation"] == 1);
  trigger_all();
  go_on();
  CHECK_FALSE(storage::find_drain_work(db).fan_outs);
  CHECK(postgres.number("SELECT count(*) FROM baselines JOIN sources s ON id = source_id WHERE "
                        "baselines.version < s.version") == 0);
}

TEST_CASE_METHOD(Watched, "a change that its fan-out has yet to bring outlasts the page's rule",
                 "[changes]") {
  db.query("UPDATE sources SET rule = 'edited', version = version + 1, withholds = true, fan_out_from = 0");
  CHECK(storage::list_pages(db, {.limit = 1})["pages"][0]["withheld"] == true);
  storage::set_rule_sources(db, SiteId{}, {{{key(1).id, std::nullopt}}}, kVerified);
  CHECK(report(1)["sources"].empty());
  CHECK(report(1)["withheld"] == true);
  CHECK(backlog() == 1);
}

TEST_CASE_METHOD(Watched, "pages move to a site that no heartbeat has registered yet", "[changes]") {
  CHECK_FALSE(storage::rehome_targets(db, {{"https://shop.example", SiteId{7}}}, TargetId{INT64_MIN}));
  CHECK(postgres.number("SELECT site FROM targets") == 7);
}

TEST_CASE_METHOD(Watched, "a change that no probe saw costs the route its verified interval", "[changes]") {
  add(2);
  render(2, "10", {saw(source(1), price(10))});
  CHECK(!render(1, "<i>10</i>", {saw(source(1), price(10))}).missed_change);
  CHECK(!render(1, "10, sold out", {saw(source(1), price(10))}).missed_change);
  CHECK(store(result(claim().at(0), "10, sold out", {saw(source(1), price(10))})).missed_change);
  CHECK(report(1)["verified"] == false);
  while (storage::apply_distrust(db, kVerified)) continue;
  CHECK(due_in_seconds(2) == Approx(86400).margin(60));
}

TEST_CASE_METHOD(Watched, "a page that was stored without its source is outdated once that works again",
                 "[changes]") {
  hold = 0ms;
  auto made = result(lease(1), "undefined");
  made.inputs.failed = {{ShapeId{1}, source(1), "/api answered 503"}};
  CHECK(store(made).outcome == RenderOutcome::stored);
  CHECK(report(1)["unverified_because"] == nlohmann::json{"When it was rendered, /api answered 503."});
  record(1, {});
  CHECK(report(1)["outdated"] == false);
  probe(1, price(10));
  CHECK(report(1)["outdated"] == true);
}

TEST_CASE_METHOD(Watched, "requests and reports agree on a page that a fan-out has yet to reach",
                 "[changes]") {
  const bool made_without_source = GENERATE(false, true);
  db.query(made_without_source ? "UPDATE baselines SET version = NULL"
                               : "UPDATE sources SET version = version + 1");
  db.query("UPDATE sources SET missed = false, withholds = true, fan_out_from = 0");
  const auto page = storage::look_up_page(db, key(1), Device::desktop, std::nullopt);
  CHECK((page && page->outdated && page->withheld));
  CHECK(report(1)["outdated"] == true);
  CHECK(report(1)["withheld"] == true);
  CHECK(storage::take_census(db, 0ms)["targets"]["outdated"] == 1);
  const auto listed = storage::list_pages(db, {.limit = 1})["pages"][0];
  CHECK(listed["state"] == "outdated");
  CHECK(listed["withheld"] == true);
}

TEST_CASE_METHOD(Store,
                 "witnesses come from the page's route first, and an incident holds and releases its pages",
                 "[changes]") {
  const auto render_in = [&](int page, int status) {
    auto made = result(lease(page), "page", {}, status);
    made.route = page <= 4 ? "/p/" : "/blog/";
    return store(made).outcome;
  };
  for (int page = 1; page <= 12; ++page) add(page), render_in(page, 200);
  CHECK(render_in(1, 404) == RenderOutcome::held);
  std::set<std::string> summoned;
  for (const Lease& witness :
       storage::claim(db, {.limit = 9, .lease = 1min, .least_priority = priority::kWitness}).leases)
    summoned.insert(witness.url);
  CHECK(summoned == std::set{key(2).url, key(3).url, key(4).url});
  for (const int page : {2, 3, 4}) render_in(page, 404);
  CHECK(storage::cluster_report(db)["incidents"].at(0)["pages"] == 4);
  CHECK(storage::look_up_page(db, key(4), Device::desktop, {}).value().outdated);

  SECTION("a sentinel is well again") {
    render_in(3, 200);
  }
  SECTION("the operator accepts it") {
    CHECK(storage::accept_held(db, "https://shop.example/p/") == 4);
    CHECK(render_in(9, 404) == RenderOutcome::stored);
    CHECK(render_in(3, 404) == RenderOutcome::stored);
  }
  SECTION("its sentinels are deleted") {
    db.query("DELETE FROM targets WHERE id IN (SELECT unnest(sentinels) FROM incidents)");
    CHECK(storage::end_deserted_incidents(db) == 1);
  }
  CHECK(storage::cluster_report(db)["incidents"].empty());
  CHECK(std::ranges::count(storage::feed_released(db), key(4).id) == 1);
  CHECK(postgres.number("SELECT count(*) FROM events WHERE type LIKE 'incident.%'") == 2);
}

TEST_CASE_METHOD(Store, "a page's time of change moves only with its content, by a second at least",
                 "[changes]") {
  const auto changed_at = [&](const std::string& html) {
    render(1, html);
    return std::chrono::floor<std::chrono::seconds>(
        storage::look_up_page(db, key(1), Device::desktop, {})->snapshot->changed_at);
  };
  add(1);
  const auto first = changed_at("10");
  const auto second = changed_at("12");
  CHECK(second > first);
  CHECK(changed_at("<link rel=stylesheet href=new.css>12") == second);
}

TEST_CASE_METHOD(Store, "links make targets up to a depth, which last while they are linked", "[changes]") {
  CHECK(storage::add_links(db, {}, std::nullopt, {{key(0)}}) == 1);
  int page = 0;
  while (page < 100 && storage::add_links(db, {}, key(page).id, {{key(0), key(page + 1)}}) == 1) ++page;
  CHECK(page == sitemap::kMaxLinkDepth);
  db.query("UPDATE targets SET unlisted_at = now() - interval '9 days'");
  db.query("UPDATE links SET linked_at = now() - interval '31 days' WHERE depth = 3");
  CHECK(storage::retire_targets(db, 7 * 24h, 7 * 24h) == std::vector{key(3).id});
}
