#include "storage/noise.h"

#include "store.h"
#include "support/catch.h"

using namespace prerenderd;
using enum ProbeOutcome;
using test::Store;

namespace {

Fields field(const std::string& name, int value) {
  return {{name, std::to_string(value)}};
}

}  // namespace

TEST_CASE_METHOD(Store, "noise is masked only with evidence and an unchanged snapshot", "[noise]") {
  int clock = 0;
  int stock = 9;
  const auto answer = [&] {
    return Fields{{"/at", std::to_string(++clock)}, {"/stock", std::to_string(stock)}};
  };
  const auto render_as = [&](const std::string& html) { render(1, html, {saw(source(1, "api"), answer())}); };
  add(1);
  render_as("in stock");

  SECTION("by an immediate repeat") {
    storage::note_unstable_fields(db, "api", {"/at"});
    stock = 8;
    CHECK(probe(1, answer()) == changed);
    render_as("in stock");
  }
  SECTION("by nearly every probe") {
    int renders = 0;
    for (; renders < 30 && probe(1, answer()) == changed; ++renders) render_as("in stock");
    CHECK((renders > 8 && renders < 15));
  }
  CHECK(report(1)["sources"][0]["masked"] == nlohmann::json{"/at"});
  CHECK(probe(1, answer()) == unchanged);
  stock = 0;
  CHECK(probe(1, answer()) == changed);
}

TEST_CASE_METHOD(Store, "one night on which every stock moves masks nothing", "[noise]") {
  for (const int stock : {9, 8, 7}) {
    for (int page = 1; page <= 12; ++page) {
      const Fields answer{{"/stock", std::to_string(stock)}};
      if (stock == 9) add(page);
      if (stock != 9) CHECK(probe(page, answer) == changed);
      render(page, "in stock", {saw(source(page, "api"), answer)});
    }
  }
  CHECK(probe(1, {{"/stock", "0"}}) == changed);
}

TEST_CASE_METHOD(Store, "a source whose noise shows on the page falls back to the routine interval",
                 "[noise]") {
  add(1);
  storage::note_unstable_fields(db, "api", {"/at"});
  for (int clock = 0; clock <= kRendersUntilNoisy; ++clock) {
    render(1, fmt::format("at {}", clock), {saw(source(1, "api"), {{"/at", std::to_string(clock)}})});
    probe(1, {{"/at", std::to_string(clock)}});
  }
  CHECK(report(1)["sources"][0]["state"] == "noisy");
  CHECK(report(1)["verified"] == false);
  CHECK(probe(1, {{"/at", "99"}}) == unchanged);
  CHECK(probe(1, {{"/at", "100"}, {"/price", "12"}}) == changed);
}

TEST_CASE_METHOD(Store, "a field that one page of a shared source shows is masked for none", "[noise]") {
  const auto render_as = [&](int page, int price) {
    render(page, page == 1 ? std::to_string(price) : "other",
           {saw(source(1, "api"), field("/*/price", price))});
  };
  const auto order = GENERATE(std::array{1, 2}, std::array{2, 1});
  for (const int page : order) add(page), render_as(page, 10);
  storage::note_unstable_fields(db, "api", {"/*/price"});
  CHECK(probe(1, field("/*/price", 11)) == changed);
  for (const int page : order) render_as(page, 11);
  CHECK(report(2)["sources"][0]["masked"].empty());
  CHECK(probe(1, field("/*/price", 12)) == changed);
}

TEST_CASE_METHOD(Store, "noise is masked although a token or another source moved the snapshot", "[noise]") {
  const auto render_as = [&](const std::string& html, int at, int label) {
    render(1, html,
           {saw(source(1, "api"), field("/at", at)), saw(source(2, "menu"), field("/label", label))});
  };
  add(1);
  storage::note_unstable_fields(db, "api", {"/at"});
  render_as("1<meta name=csrf-token content=a>", 1, 1);
  probe(1, field("/at", 2));
  render_as("2<meta name=csrf-token content=b>", 2, 2);
  probe(1, field("/at", 3));
  render_as("2<meta name=csrf-token content=c><p id=r7 class=css-9>", 3, 2);
  CHECK(probe(1, field("/at", 4)) == unchanged);
}

TEST_CASE_METHOD(Store, "noise that cannot be masked ends in the routine interval", "[noise]") {
  const std::string name = GENERATE("body", "/only_this_source_of_the_shape");
  if (name == "body") storage::note_unstable_fields(db, "api", {name});
  add(1);
  add(2);
  render(2, "calm", {saw(source(2, "api"), field(name, 0))});
  int clock = 0;
  do {
    render(1, "same", {saw(source(1, "api"), field(name, clock))});
    probe(2, field(name, 0));
    ++clock;
  } while (probe(1, field(name, clock)) == changed && clock < 20);
  CHECK(report(1)["sources"][0]["state"] == "noisy");
  CHECK(clock < 20);
  CHECK(report(1)["verified"] == false);
  CHECK(probe(2, field(name, 1)) == changed);
}

TEST_CASE_METHOD(Store, "a price that renders see move again before a probe outdates the others again",
                 "[noise]") {
  const auto render_as = [&](int page, int price) {
    render(page, std::to_string(price), {saw(source(1, "api"), field("/price", price))});
  };
  for (const int page : {1, 2}) add(page), render_as(page, 0);
  probe(1, field("/price", 0));
  for (int price = 1; price <= 8; ++price) {
    INFO(price);
    render_as(1, price);
    CHECK(report(2)["outdated"] == true);
    render_as(2, price);
    CHECK(report(2)["outdated"] == false);
    if (price % 4 == 0) CHECK(probe(1, field("/price", price)) == unchanged);
  }
}

TEST_CASE_METHOD(Store, "renders that keep seeing a newer stamp outdate the others four times between probes",
                 "[noise]") {
  for (const int page : {1, 2}) add(page), render(page, "same", {saw(source(1, "api"), field("/at", 0))});
  for (int at = 1; at <= 20; ++at) render(1, "same", {saw(source(1, "api"), field("/at", at))});
  CHECK(report(2)["generation"] == 4);
  render(2, "same", {saw(source(1, "api"), field("/at", 20))});
  CHECK(probe(1, field("/at", 20)) == changed);
  CHECK(report(2)["outdated"] == true);
  CHECK(probe(1, field("/at", 20)) == unchanged);
}

TEST_CASE_METHOD(Store, "a source that answers probes and renders differently is rested, not masked",
                 "[noise]") {
  add(1);
  int renders = 0;
  do {
    render(1, "same", {saw(source(1, "api"), field("/name", 1))});
    probe(1, field("/name", 2));
  } while (++renders < 20 && report(1)["sources"][0]["state"] != "noisy");
  CHECK(renders == kRendersUntilNoisy + 1);
  CHECK(report(1)["sources"][0]["masked"].empty());
}

TEST_CASE_METHOD(Store, "an answer to a page's own headers is no change for the other pages", "[noise]") {
  add(1);
  add(2);
  render(1, "Hello", {saw(source(1, "api"), {{"/label", "Hello"}})});
  probe(1, {{"/label", "Hello"}});
  Sighting own = saw(source(1, "api"), {{"/label", "Hallo"}});
  own.credentialed = true;
  render(2, "Hallo", {own});
  CHECK(report(1)["outdated"] == false);
  CHECK(report(2)["verified"] == false);
  CHECK(probe(1, {{"/label", "Hello"}}) == unchanged);
}

TEST_CASE_METHOD(Store,
                 "noise ends although the page that showed it is gone, or another source is always new",
                 "[noise]") {
  const bool holder_gone = GENERATE(true, false);
  storage::note_unstable_fields(db, "api", {"/at"});
  add(1);
  add(2);
  for (const int at : {0, 1}) render(2, std::to_string(at), {saw(source(1, "api"), field("/at", at))});
  db.query("DELETE FROM targets WHERE id = $1", {key(2).id});
  int at = 1;
  do {
    render(1, holder_gone ? "same" : std::to_string(at),
           {saw(source(1, "api"), field("/at", at)),
            saw(source(holder_gone ? 9 : 9 + at, "flags"), field("/on", 1))});
    ++at;
  } while (at < 20 && probe(1, field("/at", at)) == changed);
  CHECK(at < 8);
}
