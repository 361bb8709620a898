#include "scheduler/source/learned_source.h"
#include "support/catch.h"
#include "world.h"

namespace prerenderd::test {
namespace {

using enum ProbeOutcome;

Fields field(const std::string& name, int value) {
  return {{name, std::to_string(value)}};
}

Probe read(Fields fields, std::int64_t rule_hash = 0) {
  return {Probe::Result::read, {std::move(fields), rule_hash}};
}

struct Noise : World {
  // One pass, and the render that a change triggers. `shows` gives the page for an answer.
  ProbeOutcome pass(int source, const std::function<Fields()>& answer,
                    const std::function<std::string(const Fields&)>& shows, Duration gap = 15min) {
    now += gap;
    const ProbeOutcome outcome = probe(source, answer());
    if (outdated(source)) {
      now += gap / 10;
      const Fields seen = answer();
      render(source, shows(seen), {saw(source, seen)});
    }
    return outcome;
  }

  bool masked(int number, const std::string& name) {
    const auto found = source(number).history.find(name);
    return found != source(number).history.end() && found->second.restless() &&
           found->second.effect == FieldHistory::Effect::hidden;
  }

  int clock = 0;
};

TEST_CASE("what one probe does to a source", "[life]") {
  struct Row {
    const char* name;
    Probe probe;
    ProbeOutcome outcome;
    int version;
    bool renew;
  };
  const std::vector<Row> table{
      {"the same", read(field("/price", 10)), unchanged, 0, false},
      {"304", {Probe::Result::not_modified}, unchanged, 0, false},
      {"a new value", read(field("/price", 12)), changed, 1, false},
      {"gone", read({{"status", "404"}}), changed, 1, false},
      {"a redirect", read({{"status", "302 to /login"}}), changed, 1, false},
      {"an edited rule", read(field("cost", 1), 7), rebaselined, 0, false},
      {"a failure", {.failure = "status 503"}, failed, 0, false},
      {"a refusal", read({{"status", "401"}}), failed, 0, true},
      {"a forgotten query", {Probe::Result::lapsed}, failed, 0, true},
  };
  for (const Row& row : table) {
    INFO(row.name);
    World world;
    world.render(1, "10", {World::saw(1, field("/price", 10))});
    CHECK(world.probe(1, field("/price", 10)) == seeded);
    const Probed probed = world.probe(1, row.probe);
    CHECK(probed.outcome == row.outcome);
    CHECK(probed.source.version == row.version);
    CHECK(probed.renew == row.renew);
    CHECK((probed.source.lane == ProbeLane::urgent) == row.renew);
    CHECK(world.outdated(1) == (row.version == 1));
    CHECK((row.outcome != failed || probed.source.last->fields == field("/price", 10)));
  }
}

TEST_CASE_METHOD(World, "three failures make a source unhealthy, and stop asking for renders", "[life]") {
  render(1, "10", {saw(1, field("/price", 10))});
  CHECK(source(1).ailment() == "has not been probed yet");
  probe(1, field("/price", 10));
  for (const bool last : {false, false, true}) {
    const Probed probed = probe(1, read({{"status", "403"}}));
    CHECK((probed.renew == !last && probed.fan_out == last));
  }
  CHECK(source(1).ailment() == "fails when it is probed (status 403)");
  CHECK(probe(1, read(field("/price", 10))).fan_out);
  CHECK(!source(1).ailment());
}

TEST_CASE_METHOD(World, "a token that lapsed during an outage is renewed once the outage ends", "[life]") {
  render(1, html(1), {saw(1, {{"/price", "10"}})});
  for (int probes = 0; probes < 5; ++probes) probe(1, Probe{.failure = "status 503"});
  const Probe refusal{Probe::Result::read, {{{"status", "401"}}}};
  CHECK(probe(1, refusal).renew);
  CHECK(!probe(1, refusal).renew);
}

TEST_CASE_METHOD(Noise, "noise is masked only with evidence and an unchanged snapshot", "[life][noise]") {
  int stock = 9;
  const bool each_time = GENERATE(true, false);
  const auto answer = [&] {
    return Fields{{"/at", std::to_string(each_time ? ++clock : clock)}, {"/stock", std::to_string(stock)}};
  };
  const auto shows = [](const Fields& seen) { return seen.at("/stock") == "0" ? "sold out" : "in stock"; };
  const auto next = [&] { return ++clock, pass(1, answer, shows, each_time ? Duration(1s) : 15min); };
  render(1, "in stock", {saw(1, answer())});
  int renders = 0;
  while (renders < 30 && next() == changed) ++renders;
  CHECK((each_time ? renders == 2 : renders == kRestless));
  CHECK(masked(1, "/at"));
  CHECK(!source(1).ailment());
  stock = 8;
  CHECK(next() == changed);
  CHECK(next() == unchanged);
  stock = 0;
  CHECK(next() == changed);

  // Another source of the shape needs no render to learn it.
  render(2, "in stock", {saw(2, answer())});
  ++clock;
  CHECK(probe(2, answer()) == seeded);
}

TEST_CASE_METHOD(Noise, "a masked move counts once its field calms down", "[life][noise]") {
  const auto answer = [&] { return field("/stock", 99 - ++clock); };
  render(1, "in stock", {saw(1, answer())});
  while (pass(1, answer, [](const Fields&) { return "in stock"; }, 1s) == changed) continue;
  CHECK(probe(1, field("/stock", 0)) == unchanged);
  probe(1, field("/stock", 0));
  probe(1, field("/stock", 0));
  CHECK(outdated(1));
  CHECK(source(1).last_change.at(0).to == "0");
}

TEST_CASE_METHOD(Noise, "nights on which every stock moves mask nothing", "[life][noise]") {
  for (const int stock : {9, 8, 7}) {
    now += 24h;
    for (int page = 1; page <= 12; ++page) {
      if (stock != 9) CHECK(probe(page, field("/stock", stock)) == changed);
      render(page, "in stock", {saw(page, field("/stock", stock))});
    }
  }
  CHECK(probe(1, field("/stock", 0)) == changed);
}

TEST_CASE_METHOD(Noise, "noise that shows or cannot be masked is throttled, and costs the verified interval",
                 "[life][noise]") {
  const std::string name = GENERATE("/at", "body");
  const auto answer = [&] { return field(name, ++clock); };
  const auto shows = [&](const Fields& seen) { return name == "body" ? "same" : "at " + seen.at(name); };
  render(1, "same", {saw(1, answer())});
  int renders = 0;
  while (renders < 20 && pass(1, answer, shows, 1s) == changed) ++renders;
  CHECK(renders == 2);
  CHECK(source(1).ailment() == "has a field that never stops moving, " + name);
  CHECK(!target(1).verified);
  CHECK(pass(1, answer, shows, 23h) == unchanged);
  CHECK(pass(1, answer, shows, 1h) == changed);
  CHECK(probe(1, Fields{{name, "0"}, {"/price", "12"}}) == changed);
}

TEST_CASE_METHOD(Noise, "a field that one page of a shared source shows is masked for none",
                 "[life][noise]") {
  const auto order = GENERATE(std::array{1, 2}, std::array{2, 1});
  for (int price = 0; price < 6; ++price) {
    if (price > 0) probe(1, field("/*/price", price));
    for (const int page : order) {
      if (price == 0 || outdated(page))
        render(page, page == 1 ? std::to_string(price) : "other", {saw(1, field("/*/price", price))});
    }
    CHECK(!masked(1, "/*/price"));
  }
  CHECK(source(1).ailment());
}

TEST_CASE_METHOD(Noise, "noise is masked although tokens, or once another source, moved the snapshot",
                 "[life][noise]") {
  for (int at = 0; at == 0 || probe(1, field("/at", ++clock)) == changed; ++at) {
    REQUIRE(at < 6);
    const int label = std::min(at, 2);
    render(1, fmt::format("{0}<meta name=csrf-token content={1}><p id=r{1} class=css-{1}>", label, at),
           {saw(1, field("/at", ++clock)), saw(2, field("/label", label), SourceKind::learned, "menu")});
  }
  CHECK(masked(1, "/at"));
}

TEST_CASE_METHOD(Noise, "renders end although another source is always new", "[life][noise]") {
  int renders = 0;
  do {
    REQUIRE(++renders < 8);
    ++clock;
    render(1, std::to_string(clock),
           {saw(1, field("/at", clock)), saw(100 + renders, field("/on", 1), SourceKind::learned, "flags")});
  } while (probe(1, field("/at", ++clock)) == changed);
}

TEST_CASE_METHOD(Noise,
                 "renders that keep seeing a newer value outdate the others once, and the next probe again",
                 "[life][noise]") {
  for (const int page : {1, 2}) render(page, "0", {saw(1, field("/price", 0))});
  probe(1, field("/price", 0));
  for (int price = 1; price <= 20; ++price) render(1, "same", {saw(1, field("/price", price))});
  CHECK(target(2).generation == 1);
  render(2, "19", {saw(1, field("/price", 19))});
  for (int still = 0; still < 2; ++still) probe(1, field("/price", 20));
  CHECK(outdated(2));
}

TEST_CASE_METHOD(Noise, "a source that answers probes and renders differently is disputed, not masked",
                 "[life][noise]") {
  const Duration gap = GENERATE(Duration(1s), Duration(15min));
  int renders = 0;
  do {
    REQUIRE(++renders < 8);
    render(1, "same", {saw(1, field("/name", 1))});
    now += gap;
  } while (probe(1, field("/name", 2)) == changed);
  CHECK(source(1).ailment() == "answers a browser and a probe differently");
  CHECK(!masked(1, "/name"));
  for (int still = 0; still < 2; ++still) probe(1, field("/name", 2));
  now += 1h;
  CHECK(probe(1, field("/name", 3)) == changed);
}

TEST_CASE_METHOD(Noise, "a list in any order has its order masked, and not its content", "[life][noise]") {
  int price = 10;
  const auto answer = [&] {
    std::vector<std::string> items{fmt::format(R"({{"name":"kettle","price":{}}})", price),
                                   R"({"name":"mug","price":1})", R"({"name":"jug","price":2})"};
    std::rotate(items.begin(), items.begin() + ++clock % 3, items.end());
    return learned_fields({200, "application/json", fmt::format("[{},{},{}]", items[0], items[1], items[2])})
        .value();
  };
  const auto shows = [&](const Fields&) { return std::to_string(price); };
  render(1, "10", {saw(1, answer())});
  for (int renders = 0; pass(1, answer, shows, 1s) == changed; ++renders) REQUIRE(renders < 5);
  CHECK((masked(1, "/*/price") && !source(1).ailment()));
  price = 12;
  CHECK(pass(1, answer, shows) == changed);
}

TEST_CASE_METHOD(World, "a shell changes only when three of its pages in a row say so", "[life]") {
  const Fields shell{{"scripts", "a.js"}};
  const Fields other =
      GENERATE(Fields{{"scripts", "b.js"}}, Fields{{"status", "410"}}, Fields{{"status", "302 to /login"}});
  render(1, "page", {saw(9, shell, SourceKind::shell)});
  probe(9, read(shell), url(1));
  const Probed stray = probe(9, read(other), url(2));
  CHECK(stray.stray_page == TargetId{stable_hash(url(1))});
  CHECK((stray.source.url == url(2) && stray.source.lane == ProbeLane::urgent));
  CHECK(probe(9, read(shell), url(3)).outcome == unchanged);
  for (const int next : {4, 5}) CHECK(probe(9, read(other), url(next)).outcome == unchanged);
  CHECK(!outdated(1));
  CHECK(probe(9, read(other), url(6)).outcome == changed);
  CHECK(outdated(1));
}

TEST_CASE_METHOD(World, "pages that each get their own answer from one source stop rendering one another",
                 "[life][noise]") {
  const Duration gap = GENERATE(Duration(1s), Duration(15min));
  const auto origin = [](int page) {
    return result(page, html(page), {saw(9, field("script 1/id", page), SourceKind::shell)});
  };
  for (int page = 1; page <= 5; ++page) render(origin(page));
  int late_renders = 0;
  for (int pass = 0; pass < 60; ++pass) {
    probe(9, field("script 1/id", 1 + pass % 5));
    const int renders = run(gap, origin);
    late_renders += pass >= 20 ? renders : 0;
  }
  CHECK(late_renders == 0);
  CHECK(source(9).ailment());
}

TEST_CASE("a check is due when a change is likely enough, and probes the sources that matter", "[life]") {
  const std::vector<Exposure> sources{{0.1, 1h}, {0.001, 1h}, {1, 1h}};
  CHECK(sources_to_check(sources, 0.05).empty());
  CHECK(1 - std::exp(-1.101 * ((1h + time_until_check(sources, 0.05)) / 24h)) == Approx(0.05));
  CHECK(sources_to_check(sources, 0.01) == std::vector<std::size_t>{2});
  CHECK(sources_to_check(sources, 0.001) == std::vector<std::size_t>{2, 0});
  CHECK(sources_to_check({{{1000, 1000h}}}, 1).empty());
}

}  // namespace
}  // namespace prerenderd::test
