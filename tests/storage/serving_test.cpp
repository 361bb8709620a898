#include "storage/serving.h"

#include <csignal>

#include "storage/events.h"
#include "support/catch.h"
#include "support/postgres.h"
#include "support/wait.h"

namespace prerenderd::storage {
namespace {

TEST_CASE("a change that commits after a later one is still followed, once", "[serve]") {
  test::Postgres database;
  Connection& db = database.connection();
  Connection slow(database.url());
  TouchedPages changes = pages_touched_since(db, std::nullopt);
  CHECK(changes.all);
  const auto next = [&] { return (changes = pages_touched_since(db, changes.position)).targets; };

  slow.transaction([&] {
    touch_pages(slow, std::array{TargetId{1}, TargetId{-1}});
    touch_pages(db, std::array{TargetId{2}});
    CHECK(next() == std::vector{TargetId{2}});
    CHECK(next().empty());
  });
  CHECK(next() == std::vector{TargetId{1}, TargetId{-1}});
  CHECK(next().empty());
  CHECK_FALSE(changes.all);

  touch_any_page(db);
  CHECK(pages_touched_since(db, changes.position).all);
}

TEST_CASE("a position from another history of the database drops everything", "[serve]") {
  test::Postgres database;
  const EventPosition now = pages_touched_since(database.connection(), std::nullopt).position;
  CHECK(pages_touched_since(database.connection(), EventPosition{"900000000:900000000:", now.life}).all);
}

TEST_CASE("a position from before a crash drops everything, since ids may be used again", "[serve]") {
  test::Postgres database;
  Connection& db = database.connection();
  const EventPosition before = pages_touched_since(db, std::nullopt).position;
  touch_pages(db, std::array{TargetId{1}});
  REQUIRE_FALSE(pages_touched_since(db, before).all);
  kill(static_cast<pid_t>(database.number("SELECT pg_backend_pid()")), SIGKILL);
  std::optional<TouchedPages> after;
  REQUIRE(test::eventually([&] {
    try {
      after = pages_touched_since(db, before);
      return after->all;
    } catch (const Error&) {
      return false;
    }
  }));
  CHECK_FALSE(pages_touched_since(db, after->position).all);
}

TEST_CASE("a page's horizon passes a change only once that has committed", "[serve]") {
  test::Postgres database;
  Connection& db = database.connection();
  Connection slow(database.url());
  const UrlKey key{"https://shop.example/a", TargetId{7}};
  discover_target(db, key);
  const auto horizon = [&] { return look_up_page(db, key, Device::desktop, {}).value().horizon; };

  TouchedPages changes = pages_touched_since(db, std::nullopt);
  TransactionId meanwhile{};
  slow.transaction([&] {
    touch_pages(slow, std::array{key.id});
    touch_pages(db, std::array{TargetId{2}});
    changes = pages_touched_since(db, changes.position);
    meanwhile = horizon();
  });
  changes = pages_touched_since(db, changes.position);
  REQUIRE(changes.targets == std::vector{key.id});
  CHECK(changes.newest >= meanwhile);
  // Any open transaction on the server holds it back.
  CHECK(test::eventually([&] { return changes.newest < horizon(); }));
}

TEST_CASE("a discovery does not wait for the disk, but later writes do", "[serve]") {
  test::Postgres database;
  Connection& db = database.connection();
  const auto waits = [&] { return db.query("SHOW synchronous_commit")[0].text(0); };
  db.query("SET synchronous_commit = on");
  db.transaction([&] {
    discover_target(db, {"https://shop.example/a", TargetId{7}});
    CHECK(waits() == "off");
  });
  discover_target(db, {"https://shop.example/b", TargetId{8}});
  CHECK(waits() == "on");
}

TEST_CASE("a target is found by its URL, not by its hash alone", "[serve]") {
  test::Postgres database;
  const UrlKey key{"https://shop.example/a", TargetId{7}};
  CHECK(discover_target(database.connection(), key));
  CHECK_FALSE(discover_target(database.connection(), key));
  CHECK(look_up_page(database.connection(), key, Device::desktop, {}));
  CHECK_FALSE(look_up_page(database.connection(), {"https://shop.example/b", key.id}, Device::desktop, {}));
}

}  // namespace
}  // namespace prerenderd::storage
