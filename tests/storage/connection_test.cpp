#include <fstream>
#include <future>
#include <latch>
#include <map>

#include "scheduler/base/pattern.h"
#include "storage/nodes.h"
#include "storage/postgres/migrate.h"
#include "support/catch.h"
#include "support/postgres.h"
#include "support/program.h"

using namespace prerenderd;
using storage::Migration;
using storage::Param;
using test::Postgres;

TEST_CASE("nodes that start together migrate once", "[connection]") {
  Postgres postgres(Postgres::Schema::none);
  const auto start = [&] {
    storage::Connection own(postgres.url());
    storage::migrate(own);
  };
  for (auto& node : std::array{std::async(std::launch::async, start), std::async(std::launch::async, start)})
    node.get();
  CHECK(postgres.number("SELECT count(*) FROM migrations") == std::ssize(storage::built_in_migrations()));
}

TEST_CASE("a failed migration changes nothing, and a newer schema is refused", "[connection]") {
  Postgres postgres(Postgres::Schema::none);
  storage::Connection& db = postgres.connection();
  const Migration first{1, "CREATE TABLE a ()"};
  const Migration second{2, "CREATE TABLE b ()"};
  storage::migrate(db, {{first}});
  CHECK_THROWS_AS(storage::migrate(db, {{first, second, {3, "broken"}}}), storage::Error);
  CHECK(postgres.number("SELECT count(*) FROM pg_tables WHERE tablename = 'b'") == 0);
  storage::migrate(db, {{first, second}});
  CHECK_THROWS_AS(storage::migrate(db, {{first}}), storage::Unsuitable);
}

TEST_CASE("any text or bytes stay what they are in a parameter", "[connection]") {
  Postgres postgres;
  const std::vector<std::string> texts{"",      "NULL", R"(a"b\c)", "{x,y}", "'); DROP TABLE targets; --",
                                       "café\n"};
  const auto rows = postgres.connection().query("SELECT * FROM unnest($1::text[])", {Param::array(texts)});
  REQUIRE(rows.size() == texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) CHECK((!rows[i].null(0) && rows[i].text(0) == texts[i]));

  const std::string bytes("\0\xff\\\"", 4);
  const auto row = postgres.connection().query("SELECT $1::bytea, $2::text, $3::int",
                                               {storage::Bytea{bytes}, bytes, std::nullopt});
  CHECK(row[0].bytes(0) == bytes);
  CHECK(row[0].text(1) == "\uFFFD\uFFFD\\\"");
  CHECK(row[0].null(2));
}

TEST_CASE("a connection that the server closed is opened again", "[connection]") {
  Postgres postgres;
  const auto backend = postgres.number("SELECT pg_backend_pid()");
  storage::Connection(postgres.url()).query("SELECT pg_terminate_backend($1, 10000)", {backend});
  CHECK(postgres.number("SELECT pg_backend_pid()") != backend);
}

// The leak sanitizer adds its own check: each of these leaves libpq's last answer to be freed.
TEST_CASE("a connection lost in any call is reported as such, and opened again", "[connection]") {
  Postgres postgres(Postgres::Schema::none);
  storage::Connection& db = postgres.connection();
  db.script(R"(
    CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NULL; END';
    CREATE TABLE at_once (n int);
    CREATE TRIGGER hang_up AFTER INSERT ON at_once FOR EACH ROW EXECUTE FUNCTION hang_up();
    CREATE TABLE at_commit (n int);
    CREATE CONSTRAINT TRIGGER hang_up AFTER INSERT ON at_commit INITIALLY DEFERRED
      FOR EACH ROW EXECUTE FUNCTION hang_up())");
  const auto end_others = [&] {
    storage::Connection(postgres.url())
        .query(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()");
  };
  const auto copy = [&](const std::string& table, int rows, const std::function<void()>& before_first) {
    int sent = 0;
    db.copy(table, {"n"}, [&](std::string& row) {
      if (sent == 0) before_first();
      row = "1";
      return sent++ < rows;
    });
  };
  const std::map<std::string, std::function<void()>> calls{
      {"query", [&] { db.query("INSERT INTO at_once VALUES ($1)", {1}); }},
      {"script", [&] { db.script("INSERT INTO at_once VALUES (1)"); }},
      {"transaction", [&] { db.transaction([&] { db.query("INSERT INTO at_once VALUES (1)"); }); }},
      {"commit", [&] { db.transaction([&] { db.query("INSERT INTO at_commit VALUES (1)"); }); }},
      {"before commit", [&] { db.transaction(end_others); }},
      {"end of copy", [&] { copy("at_once", 1, [] {}); }},
      {"short copy", [&] { copy("at_commit", 1, end_others); }},
      {"long copy", [&] { copy("at_commit", 100'000, end_others); }},
      {"listen", [&] { db.listen("news", -1, end_others, [](const std::string&) {}); }},
  };
  for (const auto& [name, call] : calls) {
    INFO(name);
    std::string message;
    try {
      call();
    } catch (const storage::Error& error) {
      message = error.what();
    }
    CHECK(Pattern("(?i)connection").matches(message));
    CHECK(postgres.number("SELECT (SELECT count(*) FROM at_once) + (SELECT count(*) FROM at_commit)") == 0);
  }
}

TEST_CASE("the loser of a deadlock runs again", "[connection]") {
  Postgres postgres(Postgres::Schema::none);
  postgres.connection().script("CREATE TABLE counts AS SELECT id, 0 AS n FROM generate_series(1, 2) id");
  std::latch both_hold_one(2);
  const auto add = [&](int first, int second) {
    storage::Connection own(postgres.url());
    int runs = 0;
    own.transaction([&] {
      own.query("UPDATE counts SET n = n + 1 WHERE id = $1", {first});
      if (++runs == 1) both_hold_one.arrive_and_wait();
      own.query("UPDATE counts SET n = n + 1 WHERE id = $1", {second});
    });
    return runs;
  };
  auto one = std::async(std::launch::async, add, 1, 2);
  auto other = std::async(std::launch::async, add, 2, 1);
  CHECK(one.get() + other.get() >= 3);
  CHECK(postgres.number("SELECT count(*) FROM counts WHERE n = 2") == 2);
}

TEST_CASE("a malformed database URL is not quoted", "[connection]") {
  CHECK_THROWS_WITH(storage::Connection("postgres://me:hunter2@[broken").open(),
                    "database.url is neither a libpq URL nor a connection string");
}

TEST_CASE("a singleton role has one holder until its lease lapses", "[connection]") {
  Postgres postgres;
  const auto beat = [&](std::int64_t node) {
    return storage::beat(postgres.connection(), {node, "n", "probe", {"probe"}, 1min});
  };
  CHECK(beat(1).leads_probe);
  CHECK(!beat(1).leads_ingest);
  CHECK(!beat(2).leads_probe);
  CHECK(beat(2).live_nodes == 2);
  postgres.connection().query("UPDATE singletons SET expires_at = now()");
  CHECK(beat(2).leads_probe);
  CHECK(!beat(1).leads_probe);
}

TEST_CASE("an origin's share is reserved in stretches that do not overlap", "[connection]") {
  Postgres postgres;
  const auto reserve = [&](int share, double rate = 1) {
    return storage::reserve_share(postgres.connection(), {"https://shop.example", share, rate, 100s, 150s});
  };
  CHECK(reserve(0).value() <= 0s);
  CHECK(reserve(0).value() > 90s);
  CHECK(!reserve(0));
  CHECK(reserve(1).value() <= 0s);
  storage::pause_origin(postgres.connection(), "https://shop.example", 1h);
  CHECK(!reserve(1));
  CHECK(reserve(1, 2));
}

TEST_CASE("a name that points at a standby for a while does not keep a connection there", "[connection]") {
  const test::Scratch folder;
  PrivateCluster standby(folder.path(), "");
  standby.start();
  standby.stop();
  std::ofstream(folder.path() / "postgres/data/standby.signal").close();
  standby.start();
  const auto host_of = [](const std::string& url) {
    return Pattern("host='([^']+)'").captures(url).value().at(1);
  };
  REQUIRE(storage::Connection(standby.url() + " target_session_attrs=any")
              .query("SELECT pg_is_in_recovery()")[0]
              .boolean(0));

  const test::Scratch names;
  const std::filesystem::path name = names.path() / "db";
  const std::string chosen = GENERATE("", " target_session_attrs=any");
  storage::Connection db("host=" + name.string() + " port=5432 user=prerenderd dbname=postgres" + chosen);
  std::filesystem::create_directory_symlink(host_of(standby.url()), name);
  CHECK_THROWS_AS(db.query("CREATE TEMP TABLE written ()"), storage::Error);
  std::filesystem::remove(name);
  std::filesystem::create_directory_symlink(host_of(test::shared_cluster().url()), name);
  CHECK_NOTHROW(db.query("CREATE TEMP TABLE written ()"));
}
