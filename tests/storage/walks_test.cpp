#include "storage/walks.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "storage/walk_documents.h"
#include "storage/walk_targets.h"
#include "storage/walks.h"
#include "support/catch.h"
#include "support/postgres.h"

namespace prerenderd::storage {
namespace {

using sitemap::Listing;
using sitemap::Outcome;
using sitemap::Page;
using sitemap::Standing;

constexpr std::int64_t kSettings = 7;

std::optional<Duration> time_until_walk(Connection& db, std::int64_t settings) {
  const auto waits = times_until_walks(db, {{SiteId{}, settings}});
  return waits.empty() ? std::nullopt : std::optional(waits.at(SiteId{}));
}

struct Walking {
  static Listing listing(int id, Standing standing = Standing::absent, bool soon = false) {
    return {{TargetId{id}, 100}, fmt::format("https://s.example/{}", id), standing, 24h, 1h + 250ms, soon};
  }
  WalkCounts list(std::vector<Listing> listings) { return list_targets(db, walk, listings); }
  void discover(int id) {
    db.query(
        "INSERT INTO targets (id, url, listed, unlisted_at, due_at) VALUES ($1, '', false, now(), now() + "
        "'9h')",
        {id});
  }
  void render(int id, int text_hash) {
    db.query("UPDATE targets SET rendered_at = now(), rendered_from = now() WHERE id = $1", {id});
    db.query(
        R"(INSERT INTO snapshots (target_id, device, etag, text_hash, html_bytes, text_bytes, status, headers, body)
                VALUES ($1, 0, 0, $2, 0, 0, 200, '', '') ON CONFLICT (target_id, device) DO UPDATE SET text_hash = $2)",
        {id, text_hash});
  }
  std::vector<int> where(const std::string& condition) {
    return db.query("SELECT id FROM targets WHERE " + condition + " ORDER BY id").ids<int>();
  }
  std::int64_t listings() { return db.query("SELECT listings FROM cluster")[0].integer(0); }

  test::Postgres postgres;
  Connection& db = postgres.connection();
  WalkNumber walk = begin_walk(db, 1, kSettings, 15min);
};

TEST_CASE_METHOD(Walking, "Listing creates targets, due to the millisecond", "[walks]") {
  Listing undated = listing(-2, Standing::absent, true);
  undated.page.lastmod = sitemap::kNoLastmod;
  const WalkCounts counts = list({listing(1), undated});
  CHECK(counts.created == 2);
  CHECK(counts.created_soon == 1);
  CHECK(where("listed AND lastmod = 100 AND url = 'https://s.example/1'") == std::vector{1});
  CHECK(where("listed AND lastmod IS NULL") == std::vector{-2});
  CHECK(where("abs(date_part('epoch', due_at - (SELECT granted_at FROM fast_path_grants)) - 3600.25) < 0.002")
            .size() == 2);
  CHECK(fast_path_allowance(db, 3, 1h) == 2);
  CHECK(fast_path_allowance(db, 3, 0s) == 3);
}

TEST_CASE_METHOD(Walking, "Listing survives rows that requests created meanwhile", "[walks]") {
  for (const int id : {2, 3, 4}) discover(id);
  render(3, 0);
  db.query("UPDATE targets SET lease = 1 WHERE id = 4");
  sitemap::Inventory inventory = take_inventory(db);
  CHECK(inventory.size() == 3);
  CHECK(inventory[TargetId{2}].standing == Standing::discovered);
  CHECK(inventory[TargetId{3}].standing == Standing::unlisted);

  std::vector<Listing> all;
  for (const int id : {4, 3, 2, 1}) all.push_back(listing(id, Standing::absent, true));
  const WalkCounts counts = list(all);
  CHECK(counts.created == 1);
  CHECK(counts.created_soon == 2);
  CHECK(where("listed AND unlisted_at IS NULL").size() == 4);
  CHECK(where("due_at < now() + '2h'") == std::vector{1, 2});
  CHECK(list(all).created_soon == 0);
}

TEST_CASE_METHOD(Walking, "Unlisting asks for one more check, and leaves a lease alone", "[walks]") {
  list({listing(1), listing(2), listing(3)});
  db.query("UPDATE targets SET lease = 1 WHERE id = 2");
  const std::vector gone{TargetId{1}, TargetId{2}};
  CHECK(unlist_targets(db, walk, gone, 2s) == 2);
  CHECK(where("NOT listed AND unlisted_at IS NOT NULL") == std::vector{1, 2});
  CHECK(where("due_at < now() + '2s'") == std::vector{1});
  CHECK(where("requeue") == std::vector{2});
  CHECK(unlist_targets(db, walk, gone, 2s) == 0);
}

TEST_CASE_METHOD(Walking, "A hint is passed on once", "[walks]") {
  list({listing(1), listing(2)});
  render(1, 0);
  render(2, 0);
  const std::vector<Page> moved{{TargetId{1}, 200}};
  CHECK(follow_hints(db, walk, moved) == 1);
  CHECK(where("backlog_rank IS NOT NULL") == std::vector{1});
  CHECK(follow_hints(db, walk, moved) == 0);
}

TEST_CASE_METHOD(Walking, "A walk that was taken over writes nothing, and its listings are not forgotten",
                 "[walks]") {
  list({listing(1)});
  CHECK(listings() == 0);
  const WalkNumber later = begin_walk(db, 2, kSettings, 15min);
  CHECK(listings() == 1);

  CHECK_THROWS_AS(list({listing(2)}), Error);
  CHECK_THROWS_AS(unlist_targets(db, walk, std::vector{TargetId{1}}, 1s), Error);
  CHECK_THROWS_AS(end_walk(db, walk, {}, 15min), Error);
  CHECK(where("listed") == std::vector{1});
  end_walk(db, later, {}, 15min);
  CHECK(listings() == 1);
}

TEST_CASE_METHOD(Walking, "A walk is due on time, on request, after a failure and when settings change",
                 "[walks]") {
  CHECK(time_until_walk(db, kSettings) <= 5s);
  CHECK(end_walk(db, walk, {.outcome = Outcome::failed, .message = "down"}, 15min) == 5s);
  CHECK(walk_status(db)["message"] == "down");
  CHECK(end_walk(db, begin_walk(db, 1, kSettings, 15min), {.outcome = Outcome::failed}, 15min) == 10s);
  CHECK(end_walk(db, begin_walk(db, 1, kSettings, 15min), {.recurring_bytes = 10UL << 20}, 15min) == 30min);
  CHECK(time_until_walk(db, kSettings) > 25min);
  CHECK(walk_status(db)["state"] == "idle");
  CHECK(time_until_walk(db, kSettings + 1) == 0s);

  CHECK_FALSE(end_walk(db, begin_walk(db, 1, kSettings, 0s), {}, 0s));
  CHECK_FALSE(time_until_walk(db, kSettings));

  walk = begin_walk(db, 1, kSettings, 15min);
  request_walk(db);
  end_walk(db, walk, {}, 15min);
  CHECK(time_until_walk(db, kSettings) == 0s);
  CHECK(walk_status(db)["state"] == "due");
}

TEST_CASE_METHOD(Walking, "A document comes back as it was saved, with the verdicts of its trials",
                 "[walks]") {
  sitemap::Document document{.url = "https://s.example/sitemap.xml",
                             .validators = {"\"e\"", "noon"},
                             .read_at = WallTime(1000h),
                             .children = {"https://s.example/a", "https://s.example/é"},
                             .departed = {{TargetId{-5}, 0xFFFFFFFF}},
                             .believed = 9,
                             .held_since = WallTime(999h)};
  for (int id = 1; id <= 20; ++id) {
    list({listing(id)});
    if (id > 1) render(id, 0);
    document.pages.push_back({TargetId{id}, 200});
  }
  save_document(db, walk, document, true);
  save_document(db, walk, document, false);

  CHECK(open_trials(db, document, document.pages) ==
        std::vector(document.pages.begin() + 1, document.pages.begin() + 9));
  CHECK(open_trials(db, document, document.pages).empty());
  render(2, 0);
  render(3, 0);
  render(4, 1);
  load_documents(db);
  const sitemap::Document loaded = load_documents(db).at(document.url);
  CHECK(loaded.trust == sitemap::Trust{.trials = 3, .changed = 1});
  CHECK(loaded.pages == document.pages);
  CHECK(loaded.departed == document.departed);
  CHECK(loaded.children == document.children);
  CHECK(loaded.validators.etag == "\"e\"");
  CHECK(loaded.read_at == document.read_at);
  CHECK(loaded.held_since == document.held_since);
  CHECK(walk_status(db)["held"][0]["lost"] == 1);

  forget_document(db, walk, document);
  CHECK(load_documents(db).empty());
}

}  // namespace
}  // namespace prerenderd::storage
