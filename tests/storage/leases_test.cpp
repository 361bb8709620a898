#include <future>
#include <set>

#include "scheduler/base/gzip.h"
#include "storage/bodies.h"
#include "storage/claims.h"
#include "storage/janitor.h"
#include "storage/nodes.h"
#include "store.h"
#include "support/catch.h"

using namespace prerenderd;
using test::Store;

namespace {

std::vector<int> pages_of(const std::vector<Lease>& leases) {
  std::vector<int> pages;
  pages.reserve(leases.size());
  for (const Lease& lease : leases) pages.push_back(std::stoi(lease.url.substr(lease.url.rfind('/') + 1)));
  return pages;
}

std::string stored_html(Store& store, int page) {
  return gunzip(storage::snapshot_body(store.db, Store::key(page), Device::desktop).value().gzip, 1 << 20)
      .value();
}

const std::string kExpire =
    "due_at = due_at - interval '2 min', lease_expires_at = lease_expires_at - interval '2 min'";

}  // namespace

TEST_CASE_METHOD(Store, "claims go to requests, then changes by demand, then by relative lateness",
                 "[leases]") {
  add(1, "interval_s = 604800, due_at = now() - interval '10 hours'");
  add(2, "interval_s = 3600, due_at = now() - interval '5 minutes'");
  add(3, "priority = 2");
  add(4, "priority = 50");
  add(5, "due_at = now() + interval '1 hour'");
  add(6, "interval_s = 3600, due_at = now() + interval '30 minutes'");
  storage::make_due(db, {{key(5).id}}, storage::Urgency::awaited);

  std::vector<int> order;
  if (GENERATE(true, false)) {
    order = pages_of(claim());
  } else {
    for (auto one = claim(1); !one.empty(); one = claim(1)) order.push_back(pages_of(one).at(0));
  }
  CHECK(order == std::vector{5, 4, 3, 2, 1});
  CHECK(storage::claim(db, {.lease = 1min}).next_due > 100s);
}

TEST_CASE_METHOD(Store, "overdue routine work gets its share behind a flood of changes", "[leases]") {
  for (int page = 1; page <= 20; ++page) add(page, "priority = 5");
  add(21, "interval_s = 60, due_at = now() - interval '1 minute'");
  add(22, "priority = 1e9");
  CHECK(pages_of(storage::claim(db, {.limit = 1, .routine_share = 1, .lease = 1min}).leases) ==
        std::vector{22});
  const auto pages = pages_of(storage::claim(db, {.limit = 10, .routine_share = 1, .lease = 1min}).leases);
  REQUIRE(pages.size() == 10);
  CHECK(pages.back() == 21);
}

TEST_CASE_METHOD(Store, "only never-rendered targets are taken early, and nothing is while paused",
                 "[leases]") {
  add(1, "due_at = now() + interval '2 hours'");
  add(2, "due_at = now() + interval '1 hour'");
  add(3, "interval_s = 60, due_at = now() + interval '1 minute'");
  CHECK(storage::claim(db, {.limit = 5, .lease = 1min}).more_to_warm);
  storage::set_paused(db, true);
  add(4);
  CHECK(storage::claim(db, {.limit = 5, .warm = 5, .lease = 1min}).leases.empty());
  storage::set_paused(db, false);
  CHECK(pages_of(storage::claim(db, {.limit = 5, .warm = 1, .lease = 1min}).leases) == std::vector{4, 2});
  CHECK(pages_of(storage::claim(db, {.limit = 5, .warm = 5, .lease = 1min}).leases) == std::vector{1});
}

TEST_CASE_METHOD(Store, "claims at the same time never share a target", "[leases]") {
  for (int page = 0; page < 200; ++page) add(page, page % 2 == 0 ? "priority = 1" : "priority = 0");
  const auto claim_all = [&] {
    storage::Connection own(postgres.url());
    std::vector<int> pages;
    for (std::size_t before = 1; before != pages.size();) {
      before = pages.size();
      for (const int page : pages_of(storage::claim(own, {.limit = 7, .lease = 1min}).leases))
        pages.push_back(page);
    }
    return pages;
  };
  std::multiset<int> all;
  for (auto& claimer :
       std::array{std::async(std::launch::async, claim_all), std::async(std::launch::async, claim_all),
                  std::async(std::launch::async, claim_all)}) {
    for (const int page : claimer.get()) all.insert(page);
  }
  CHECK(all.size() == 200);
  CHECK(std::set(all.begin(), all.end()).size() == 200);
}

TEST_CASE_METHOD(Store, "a wrong, expired or used token is rejected", "[leases]") {
  add(1);
  const Lease first = claim().at(0);
  Lease forged = first;
  ++forged.token.secret;
  CHECK(!store(result(forged, "forged")).outcome);

  update(1, kExpire);
  CHECK(!store(result(first, "late")).outcome);
  CHECK(storage::renew_leases(db, {{first.token}}, 1min).empty());
  const Lease second = claim().at(0);
  CHECK(!store(result(first, "late")).outcome);

  const auto good = result(second, "good");
  const auto twin = result(second, "twin");
  const auto verdicts = storage::store_results(db, {}, {{&good, &twin}}, {}).verdicts;
  CHECK(verdicts[0].outcome == RenderOutcome::stored);
  CHECK(!verdicts[1].outcome);
  CHECK(!store(twin).outcome);
  CHECK(stored_html(*this, 1) == "good");
}

TEST_CASE_METHOD(Store, "an expired lease returns at once the first time, then with backoff", "[leases]") {
  add(1);
  const Lease first = claim().at(0);
  CHECK(claim().empty());
  CHECK(storage::renew_leases(db, {{first.token}}, 4min).at(0).expires_at > first.expires_at + 1min);
  update(1, kExpire);
  CHECK(claim().empty());
  update(1, kExpire);
  CHECK(claim().size() == 1);
  update(1, kExpire);
  CHECK(claim().empty());
  CHECK(due_in_seconds(1) == Approx(10).margin(5));
}

TEST_CASE_METHOD(Store, "an identical snapshot is not rewritten, but its schedule moves on", "[leases]") {
  add(1);
  render(1, "<p>same</p>");
  const auto row_version = [&] { return postgres.number("SELECT xmin::text FROM snapshots"); };
  const auto before = row_version();
  CHECK(render(1, "<p>same</p>").outcome == RenderOutcome::unchanged);
  CHECK(row_version() == before);
  CHECK(due_in_seconds(1) == Approx(86400).margin(60));
}

TEST_CASE_METHOD(Store, "a bad render keeps the snapshot and backs off", "[leases]") {
  add(1);
  render(1, "good");
  const int status = GENERATE(407, 408, 429, 500, 503);
  CHECK(render(1, "error page", {}, status).outcome == RenderOutcome::failed);
  CHECK(due_in_seconds(1) == Approx(5).margin(4));
  update(1, "attempts = 40");
  render(1, "error page", {}, status);
  CHECK(due_in_seconds(1) == Approx(900).margin(60));
  CHECK(report(1)["last_failure"]["reason"] == fmt::format("the origin answered {}", status));

  storage::make_due(db, {{key(1).id}}, storage::Urgency::awaited);
  CHECK(claim().empty());
  CHECK(render(1, " \n").outcome == RenderOutcome::rejected);
  CHECK(stored_html(*this, 1) == "good");
}

TEST_CASE_METHOD(Store, "a page loses its snapshot to an answer that is not HTML only once that is believed",
                 "[leases]") {
  const auto answer_text = [&] {
    Result made = result(lease(1), "");
    made.failure = {RenderFailure::Kind::not_html, "the origin answered with text/plain"};
    store(made);
  };
  add(1);
  render(1, "good");
  answer_text();
  answer_text();
  REQUIRE(postgres.number("SELECT count(*) FROM snapshots") == 1);
  db.query("UPDATE suspicions SET asked_at = asked_at - interval '5 minutes'");
  answer_text();
  CHECK(postgres.number("SELECT count(*) FROM snapshots") == 0);
  CHECK(report(1)["not_html"] == true);
}

TEST_CASE_METHOD(Store, "Retry-After stops every claim until it has passed", "[leases]") {
  add(1);
  add(2);
  Result made = result(lease(1), "busy", {}, 503);
  made.retry_after = 100s;
  store(made);
  const storage::Claim paused = storage::claim(db, {.limit = 5, .lease = 1min});
  CHECK(paused.leases.empty());
  CHECK(Seconds(paused.next_due.value()).count() == Approx(100).margin(30));
  db.query("UPDATE sites SET retry_at = now()");
  CHECK(pages_of(claim()) == std::vector{2});
}

TEST_CASE_METHOD(Store, "a refresh during a lease brings another render, whatever its result", "[leases]") {
  storage::refresh_targets(db, {{key(1)}});
  const Lease running = claim().at(0);
  storage::refresh_targets(db, {{key(1)}});
  CHECK(claim().empty());
  store(result(running, "old", {}, GENERATE(200, 500)));
  store(result(claim().at(0), "new"));
  CHECK(claim().empty());
}

TEST_CASE_METHOD(Store, "unlisted targets retire when gone or no longer asked for", "[leases]") {
  const std::string unlisted = "listed = false, unlisted_at = now() - interval '9 days', ";
  add(1, unlisted + "asked_at = now()");
  add(2, unlisted + "asked_at = now() - interval '8 days'");
  add(3, unlisted + "asked_at = now()");
  add(4);
  for (const int page : {3, 4}) {
    CHECK(render(page, "<p>Gone</p>", {}, 410).outcome == RenderOutcome::stored);
    update(page, "gone_since = gone_since - interval '8 days'");
  }
  const auto retired = storage::retire_targets(db, 7 * 24h, 7 * 24h);
  CHECK(std::set(retired.begin(), retired.end()) == std::set{key(2).id, key(3).id});
  CHECK(postgres.number("SELECT count(*) FROM snapshots") == 1);
}

TEST_CASE_METHOD(Store, "a junk URL that answered 404 gets no routine render", "[leases]") {
  add(1);
  add(2, "listed = false, unlisted_at = now()");
  for (const int page : {1, 2}) render(page, "Not found", {}, 404);
  CHECK(due_in_seconds(1) == Approx(86400).margin(60));
  CHECK(due_in_seconds(2) == Approx(7 * 86400).margin(60));
}
