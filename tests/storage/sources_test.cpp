#include "scheduler/source/learned_source.h"
#include "storage/janitor.h"
#include "storage/passes.h"
#include "support/catch.h"
#include "watched.h"

using namespace prerenderd;
using enum ProbeOutcome;
using test::price;
using test::Store;
using test::Watched;

TEST_CASE_METHOD(Watched, "the one item of a long list that changed is named", "[sources]") {
  nlohmann::json items;
  for (int i = 0; i < 300; ++i)
    items.push_back({{"price", 10.5 + i}, {"name", fmt::format("Kettle number {}", i)}, {"token", i}});
  const auto last_change = [&] {
    const std::string body = nlohmann::json{{"items", items}}.dump();
    Reading reading = read_learned(SourceKind::learned, {200, "application/json", body}, {}).value();
    record(1, {Probe::Result::read, std::move(reading)});
    return report(1)["sources"][0]["last_change"][0];
  };
  last_change();
  items[250]["price"] = 1299.99;
  CHECK(last_change() == nlohmann::json{{"field", "/items/250/price"}, {"from", "260.5"}, {"to", "1299.99"}});
  items[77]["name"] = "A new kettle";
  CHECK(last_change()["field"] == "/items/77/name");
  items[78]["token"] = 5;
  CHECK(last_change()["to"] == "(hidden)");
  items[100]["price"] = items[200]["price"] = 1;
  CHECK(last_change()["field"] == "/items/*/price");
}

TEST_CASE_METHOD(Watched, "a source that no page uses is removed by the next pass", "[sources]") {
  render(1, "10", {saw(source(2), price(10))});
  storage::DueCursor cursor{ProbeLane::first};
  CHECK(storage::next_due_sources(db, "https://shop.example", std::nullopt, cursor, 10).value().size() == 1);
  CHECK(postgres.number("SELECT sum(id) FROM sources") == 2);
}

TEST_CASE_METHOD(Store, "each probe of a shell asks for another page, and one that differs is outdated alone",
                 "[sources]") {
  SourceIdentity shell = source(1, "page");
  shell.request.url = key(1).url;
  shell.kind = SourceKind::shell;
  for (const int page : {1, 2}) {
    add(page);
    render(page, "page", {saw(shell, {{"scripts", "a.js"}})});
  }
  const bool gone = GENERATE(true, false);
  record(1, gone ? Probe{Probe::Result::read, {{{"status", "410"}}}} : Probe{});
  CHECK(report(2)["sources"][0]["url"] == key(2).url);
  CHECK(report(1)["outdated"] == gone);
  CHECK(report(2)["outdated"] == false);
}

TEST_CASE_METHOD(Store, "a field's history, its shape's prior and a page's values outlast their transactions",
                 "[sources]") {
  int clock = 0;
  const auto answer = [&] { return Fields{{"/at", std::to_string(++clock)}}; };
  add(1);
  add(2);
  do {
    REQUIRE(clock < 40);
    render(1, "same", {saw(source(1, "api"), answer())});
  } while (probe(1, answer()) == changed);
  CHECK(report(1)["sources"][0]["masked"] == nlohmann::json{"/at"});
  render(2, "same", {saw(source(2, "api"), answer())});
  CHECK(probe(2, answer()) == seeded);
  CHECK(report(2)["verified"] == true);
}

TEST_CASE_METHOD(Store, "sources share the newest credentials of their set", "[sources]") {
  for (const int page : {1, 2}) {
    SourceIdentity keyed = source(page, "api");
    keyed.credentials = {CredentialsId{5}, {{"apikey", fmt::format("key{}", page)}}};
    add(page);
    render(page, "page", {saw(keyed, price(10))});
  }
  storage::prune(db);
  CHECK(storage::sources_by_id(db, {{SourceId{1}}}).at(0).identity.credentials.value().headers ==
        Headers{{"apikey", "key2"}});
}

TEST_CASE_METHOD(Watched, "a metered origin gets its daily probes and no more", "[sources]") {
  const std::size_t sources = GENERATE(1, 150);
  storage::set_budget(db, "https://shop.example", sources);
  std::size_t spent = 0;
  while (spent < 1000 && storage::spend_probe(db, "https://shop.example", SourceId{1})) ++spent;
  CHECK(spent == std::max<std::size_t>(200, 2 * sources));
  CHECK(postgres.number("SELECT count(*) FROM sources WHERE due_at > now()") == 1);
  db.query("UPDATE origin_budgets SET day = day - 1");
  CHECK(storage::spend_probe(db, "https://shop.example", SourceId{1}));
}
