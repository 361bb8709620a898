#include "storage/invalidations.h"

#include "storage/passes.h"
#include "support/catch.h"
#include "watched.h"

using namespace prerenderd;
using enum ProbeOutcome;
using test::kOneSite;
using test::price;
using test::Watched;

TEST_CASE_METHOD(Watched, "an invalidation is one row, feeds the backlog, and can be undone",
                 "[invalidations]") {
  add(12);
  add(2);
  render(12, "12");
  render(2, "2");
  const auto id = storage::invalidate(db, key(1).url, true).value();
  CHECK(backlog() == 0);
  CHECK(report(12)["withheld"] == true);
  CHECK(report(2)["outdated"] == false);
  while (storage::feed_invalidations(db) != storage::Fed::nothing) continue;
  CHECK(backlog() == 2);

  render(12, "12");
  CHECK(report(12)["outdated"] == false);
  CHECK(storage::undo_invalidation(db, id));
  CHECK(report(1)["outdated"] == false);
  CHECK(backlog() == 0);
  CHECK(!storage::undo_invalidation(db, id));
}

TEST_CASE_METHOD(Watched, "a small invalidation goes ahead of a long backlog and a large invalidation",
                 "[invalidations]") {
  db.query(R"(
    INSERT INTO targets (id, url, due_at, listed, rendered_from, demand, asked_at, backlog_rank)
    SELECT n, CASE WHEN n <= 3 THEN 'small/' WHEN n <= 8000 THEN 'large/' ELSE 'changed/' END || n, now() + interval '1 day',
           true, now() - interval '1 hour', CASE WHEN n > 3 THEN 50 ELSE 0 END, now(), CASE WHEN n > 8000 THEN 50 END
    FROM generate_series(1, 34000) n)");
  storage::invalidate(db, "large/", false);
  storage::invalidate(db, "small/", false);
  CHECK(storage::feed_invalidations(db) == storage::Fed::pages_ahead);
  while (storage::feed_invalidations(db) != storage::Fed::nothing) continue;
  const auto head = storage::read_backlog(db, kOneSite, 6);
  CHECK(std::ranges::count_if(head, [](const auto& one) { return one.target <= TargetId{3}; }) == 3);
  // The rest of the large one waits for the backlog to shorten.
  CHECK(postgres.number("SELECT count(backlog_rank) FROM targets WHERE url LIKE 'large/%'") < 5000);

  storage::trigger(db, {{TargetId{1}, TargetId{9000}}}, false);
  CHECK(postgres.number("SELECT id FROM targets WHERE id IN (1, 9000) ORDER BY priority DESC") == 1);
}

TEST_CASE_METHOD(Watched, "a hint probes a page that has a source, and triggers one that has none",
                 "[invalidations]") {
  add(2);
  render(2, "2");
  storage::hint_targets(db, {{key(1).id, key(2).id}});
  CHECK(storage::take_urgent_sources(db, "https://shop.example", 10).size() == 1);
  REQUIRE(backlog() == 1);
  CHECK(storage::read_backlog(db, kOneSite, 1)[0].target == key(2).id);
}

TEST_CASE_METHOD(Watched, "a hint triggers a page whose probes fail", "[invalidations]") {
  record(1, {.failure = "status 307"});
  CHECK(report(1)["sources"][0]["failure"] == "status 307");
  storage::hint_targets(db, {{key(1).id}});
  CHECK(backlog() == 1);
  probe(1, price(10));
  CHECK(report(1)["sources"][0]["failure"].is_null());
}
