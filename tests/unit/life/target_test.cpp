#include <random>

#include "support/catch.h"
#include "world.h"

namespace prerenderd::test {
namespace {

using enum RenderOutcome;
using Origin = std::function<Result(int page)>;

Fields price(int amount) {
  return {{"/price", std::to_string(amount)}};
}

Result good(int page, int amount = 10) {
  return World::result(page, World::html(page, fmt::format("EUR {}", amount)),
                       {World::saw(page, price(amount))});
}

Result without(int page, const std::string& part) {
  std::string html = World::html(page, "EUR 10");
  return World::result(page, html.replace(html.find(part), part.size(), "<i "),
                       {World::saw(page, price(10))});
}

Result with_api_down(int page) {
  Result made = World::result(page, World::html(page, "EUR undefined"));
  made.inputs.failed = {World::down(page)};
  return made;
}

Result with_data_gone(int page) {
  Result made = World::result(page, "<h1>Product not found</h1>", {World::saw(page, {{"status", "406"}})});
  made.data_gone = "/api answered 406";
  made.inputs.gone = {SourceId{page}};
  return made;
}

struct Fault {
  const char* name;
  int status;  // once it is believed; 0 for a page that is not HTML
  Origin origin;
};

const std::vector<Fault> kFaults{
    {"404", 404, [](int page) { return World::result(page, "Not found", {}, 404); }},
    {"403", 403, [](int page) { return World::result(page, "Members only", {}, 403); }},
    {"401", 401, [](int page) { return World::result(page, "", {}, 401); }},
    {"a login", 302,
     [](int page) {
       return World::result(page, "", {}, 302, {{"location", fmt::format("/login?to={}", page)}});
     }},
    {"301 to one place", 301,
     [](int page) { return World::result(page, "", {}, 301, {{"location", "/parked"}}); }},
    {"a short notice", 200,
     [](int page) { return World::result(page, "<title>Soon</title><h1>We are back soon</h1>"); }},
    {"a long notice", 200,
     [](int page) { return World::result(page, World::html(999, fmt::format("Ray {}", page))); }},
    {"noindex", 200,
     [](int page) { return World::result(page, World::html(page, "<meta name=robots content=noindex>")); }},
    {"a noindex header", 200,
     [](int page) { return World::result(page, World::html(page), {}, 200, {{"x-robots-tag", "noindex"}}); }},
    {"no title", 200, [](int page) { return without(page, "<title>"); }},
    {"no canonical link", 200, [](int page) { return without(page, "<link rel=canonical"); }},
    {"no JSON-LD", 200, [](int page) { return without(page, "<script"); }},
    {"an empty answer", 200,
     [](int page) {
       return World::result(page, World::html(page, "None"), {World::saw(page, {{"body", "[]"}})});
     }},
    {"data that is gone", 404, with_data_gone},
    {"not HTML", 0,
     [](int page) {
       Result made = World::result(page, "");
       made.failure = {RenderFailure::Kind::not_html, "it is text/plain"};
       return made;
     }},
};

struct Site : World {
  explicit Site(int count = 8) {
    for (int page = 1; page <= count; ++page) {
      render(good(page));
      probe(page, price(10));
      render(good(page));
    }
    now += 1min;
    events.clear();
  }

  int status(int page) { return rows(page).snapshots.empty() ? 0 : rows(page).snapshots[0].status; }
  bool is_good(int page) {
    return status(page) == 200 && rows(page).snapshots[0].etag == good(page).snapshots[0].facts.etag;
  }
  int count_good() {
    return static_cast<int>(
        std::ranges::count_if(pages, [&](auto& pair) { return is_good(static_cast<int>(pair.first)); }));
  }
  void refresh_all() {
    for (auto& [key, page] : pages) page.target.due_at = now;
  }
};

Origin only(int page, const Origin& fault) {
  return [=](int asked) { return asked == page ? fault(asked) : good(asked); };
}

const Origin kWell = [](int page) { return good(page); };

TEST_CASE("what one result does to a good page", "[life]") {
  struct Row {
    const char* name;
    Result result;
    RenderOutcome outcome;
    Duration due_in;
    std::string event;
  };
  Result paused = World::result(1, "", {}, 503, {{"retry-after", "120"}});
  const std::vector<Row> table{
      {"the same", good(1), unchanged, 7 * 24h, "page.touched"},
      {"a new price", good(1, 12), stored, 7 * 24h, "page.changed"},
      {"new asset names",
       World::result(1, World::html(1, "EUR 10<link rel=stylesheet href=b.css>"), {World::saw(1, price(10))}),
       stored, 7 * 24h, "page.touched"},
      {"no sources", World::result(1, World::html(1, "EUR 10")), unchanged, 24h, "page.touched"},
      {"a move to its own address", World::result(1, "", {}, 301, {{"location", "/shop/1/"}}), stored, 24h,
       "page.changed"},
      {"500", World::result(1, "", {}, 500), failed, 5s, "page.touched"},
      {"Retry-After", paused, failed, 120s, "page.touched"},
      {"a challenge", World::result(1, "Wait", {}, 202, {{"x-amzn-waf-action", "challenge"}}), failed, 5s,
       "page.touched"},
      {"a firewall's 403", World::result(1, "Wait", {}, 403, {{"cf-mitigated", "challenge"}}), failed, 5s,
       "page.touched"},
      {"a firewall's 405", World::result(1, "Wait", {}, 405, {{"x-amzn-waf-action", "captcha"}}), failed, 5s,
       "page.touched"},
      {"a 406 page", World::result(1, "Not acceptable", {}, 406), failed, 5s, "page.touched"},
      {"an empty page", World::result(1, " "), rejected, 5s, "page.touched"},
      {"404", World::result(1, "Gone", {}, 404), held, 1s, "page.touched"},
      {"a failed request", with_api_down(1), held, 1s, "page.touched"},
  };
  for (const Row& row : table) {
    INFO(row.name);
    Site site;
    const Verdict verdict = site.render(row.result);
    CHECK(verdict.outcome == row.outcome);
    CHECK(site.due_in(1) == row.due_in);
    CHECK(site.events == std::vector{row.event});
    CHECK(site.is_good(1) == (row.outcome != stored));
    CHECK(verdict.pause.has_value() == (row.due_in == 120s));
  }
}

TEST_CASE("one page's news is believed within seconds, with its true status", "[life]") {
  for (const Fault& fault : kFaults) {
    INFO(fault.name);
    Site site;
    site.target(5).due_at = site.now;
    CHECK(site.run(3s, only(5, fault.origin)) == 2 + kWitnesses);
    CHECK(site.status(5) == fault.status);
    CHECK(site.count_good() == 7);
    CHECK(!site.rows(5).suspicion);
  }
}

TEST_CASE("a fault of the site is an incident, which spares renders and ends within a minute of the mend",
          "[life]") {
  std::vector<Fault> faults = kFaults;
  faults.push_back({"a failed request", 200, with_api_down});
  for (const Fault& fault : faults) {
    INFO(fault.name);
    Site site(40);
    site.refresh_all();
    site.run(1min, fault.origin);
    CHECK(site.run(1h, fault.origin) <= 4 * 120 + 4);
    CHECK(site.count_good() == 40);
    CHECK(site.incidents.size() == 1);
    CHECK(site.rows(30).suspicion.value().until == site.incidents.at(0).since + 6h);
    site.run(1min, kWell);
    CHECK(site.incidents.empty());
    CHECK(std::ranges::none_of(site.pages, [](auto& pair) { return pair.second.suspicion.has_value(); }));
    std::erase(site.events, "page.touched");
    CHECK(site.events == std::vector<std::string>{"incident.began", "incident.ended"});
  }
}

TEST_CASE("an incident is believed after render.hold, also of pages that had not been rendered", "[life]") {
  Site site;
  site.target(1).due_at = site.now;
  site.run(6h - 1s, kFaults[0].origin);
  CHECK(site.count_good() == 8);
  site.run(1min, kFaults[0].origin);
  CHECK(site.incidents.empty());
  CHECK(site.status(1) == 404);
  CHECK(site.render(kFaults[0].origin(8)).outcome == stored);
  CHECK(site.render(kFaults[1].origin(7)).outcome == held);
}

TEST_CASE("a fault of one route is found among its own pages", "[life]") {
  Site site;
  for (int page = 100; page < 104; ++page) site.render(good(page));
  site.target(102).due_at = site.now;
  site.run(10min, [](int page) { return page >= 100 ? kFaults[0].origin(page) : good(page); });
  CHECK(site.count_good() == 12);
  CHECK(site.incidents.size() == 1);
  CHECK(site.render(good(1, 12)).outcome == stored);
}

TEST_CASE("a fault that lasted a moment is not believed on the word of later witnesses", "[life]") {
  Site site;
  CHECK(site.render(kFaults[3].origin(5)).outcome == held);
  site.lease(5);
  for (const int witness : {1, 2, 3}) site.render(good(witness));
  CHECK(site.finish(kFaults[3].origin(5)).outcome == held);
  site.run(5s, kWell);
  CHECK(site.count_good() == 8);
  CHECK(!site.rows(5).suspicion);
}

TEST_CASE("witnesses that fail do not clear a page", "[life]") {
  Site site;
  site.target(5).due_at = site.now;
  site.run(1h, [](int page) { return World::result(page, "Gone", {}, page == 5 ? 404 : 503); });
  CHECK(site.count_good() == 8);
}

TEST_CASE("with no witness, a result is believed after five minutes or render.hold", "[life]") {
  Site site(1);
  site.policy.hold = GENERATE(Duration(6h), Duration(20s));
  site.refresh_all();
  site.run(std::min<Duration>(site.policy.hold, 5min) - 1s, kFaults[0].origin);
  CHECK(site.status(1) == 200);
  site.run(2s, kFaults[0].origin);
  CHECK(site.status(1) == 404);
}

TEST_CASE("a move, a redesign, dropped pages and new prices are no incident", "[life]") {
  const auto [origin, renders_each] = GENERATE(table<Origin, int>({
      {[](int page) {
         return World::result(page, "", {}, 301, {{"location", fmt::format("https://new.example/{}", page)}});
       },
       1},
      {[](int page) {
         return World::result(page, "", {}, 301, {{"location", fmt::format("/item-{}-new", page)}});
       },
       0},
      {[](int page) { return World::result(page, World::html(page + 200)); }, 0},
      {[](int page) { return good(page, 7); }, 1},
      {[](int page) { return World::result(page, "Gone", {}, 410); }, 1},
  }));
  Site site;
  for (auto& [key, page] : site.pages) page.target.dropped = origin(1).snapshots[0].facts.status == 410;
  site.refresh_all();
  const int renders = site.run(renders_each == 1 ? 1s : 6min, origin);
  CHECK((renders_each == 0 || renders == 8));
  CHECK(site.count_good() == 0);
  CHECK(std::ranges::count(site.events, "incident.began") == 0);
}

TEST_CASE("a page that is another each time is believed, and does not keep its witnesses rendering",
          "[life]") {
  Site site;
  int turn = 200;
  site.target(5).due_at = site.now;
  CHECK(site.run(10min, only(5, [&](int page) { return World::result(page, World::html(++turn)); })) < 20);
  CHECK(!site.is_good(5));
  CHECK(!site.rows(5).suspicion);
}

TEST_CASE("an outage that follows a page's news is not believed on the word of earlier witnesses", "[life]") {
  Site site;
  CHECK(site.render(5, World::html(205)) == held);
  for (const int witness : {1, 2, 3}) site.render(good(witness));
  site.run(1min, kFaults[6].origin);
  CHECK(site.count_good() == 8);
}

TEST_CASE("requests that fail in turn do not start the hold anew", "[life]") {
  Site site;
  std::int64_t turn = 0;
  site.target(5).due_at = site.now;
  const int renders = site.run(6h + 1min, only(5, [&](int page) {
                                 Result made = with_api_down(page);
                                 made.inputs.failed[0].shape = ShapeId{++turn % 2};
                                 return made;
                               }));
  CHECK(renders < 150);
  CHECK(!site.is_good(5));
}

TEST_CASE("an incident does not replace a redirect or a 404 either", "[life]") {
  Site site;
  const int status = GENERATE(301, 404);
  site.render(World::result(9, "Elsewhere", {}, status, {{"location", "/p/1"}}));
  site.target(1).due_at = site.now;
  const Origin& fault = kFaults[GENERATE(3, 5)].origin;
  site.run(5s, fault);
  CHECK(site.render(fault(9)).outcome == held);
  CHECK(site.status(9) == status);
  CHECK(site.render(good(9)).outcome == stored);
}

TEST_CASE("the end of a sale is no incident, although every product's list of offers is empty", "[life]") {
  const auto product = [](int page, bool on_sale) {
    Fields fields{{"/name", "\"Kettle\""}, {on_sale ? "/offers/*/off" : "/offers", on_sale ? "0:2" : "[]"}};
    return World::result(page, World::html(page, on_sale ? "Now EUR 8" : "EUR 10"),
                         {World::saw(page, std::move(fields))});
  };
  World world;
  for (int page = 1; page <= 5; ++page) world.render(product(page, true));
  for (int page = 1; page <= 4; ++page) CHECK(world.render(product(page, false)).outcome == stored);
  // A list that made up much of its page is another matter.
  Result bare = product(5, false);
  bare.snapshots[0].facts.text_bytes /= 2;
  CHECK(world.render(bare).outcome == held);
}

TEST_CASE("a change during a failed request is held by the clock, however often it is tried", "[life]") {
  Site site;
  const bool can_be_probed = GENERATE(true, false);
  const Origin origin = only(5, [&](int page) {
    Result made = with_api_down(page);
    if (!can_be_probed) made.inputs.failed[0].source.reset();
    return made;
  });
  for (int refresh = 0; refresh < 50; ++refresh) CHECK(site.render(origin(5)).outcome == held);
  site.run(6h - 1s, origin);
  CHECK(site.is_good(5));
  site.run(2s, origin);
  CHECK(!site.is_good(5));
  CHECK(!site.target(5).verified);
  site.probe(5, price(10));
  CHECK(site.outdated(5) == can_be_probed);
}

TEST_CASE("a request that always fails does not hold a page's changes", "[life]") {
  World world;
  const auto with_side_failure = [](int amount) {
    Result made = good(1, amount);
    made.inputs.failed = {{ShapeId{7}, std::nullopt, "/reviews did not answer"}};
    return made;
  };
  CHECK(world.render(with_side_failure(10)).outcome == stored);
  CHECK(world.due_in(1) == 1min);
  CHECK(world.rows(1).snapshots[0].gaps.at(0).why == "When it was rendered, /reviews did not answer.");
  world.now += 1min;
  CHECK(world.render(with_side_failure(12)).outcome == stored);
  CHECK(world.due_in(1) == 1h);
  world.now += 1h;
  world.render(with_side_failure(12));
  CHECK(world.due_in(1) == 24h);
}

TEST_CASE("a refusal is a failure of a request that worked before, and a value of one that never did",
          "[life]") {
  Site site;
  const Fields refusal{{"status", "401"}};
  CHECK(site.render(1, World::html(1, "EUR ?"), {World::saw(1, refusal)}) == held);
  CHECK(site.render(2, World::html(2, "EUR 12"), {World::saw(2, price(12)), World::saw(50, refusal)}) ==
        stored);
  CHECK(site.probe(50, refusal) == ProbeOutcome::seeded);
  CHECK(!site.source(50).ailment());
}

TEST_CASE("a first result is stored, unless it is part of an incident or the daemon is refused", "[life]") {
  World empty;
  CHECK(empty.render(1, "", {}, 403) == failed);
  CHECK(empty.render(2, "Gone", {}, 404) == stored);
  Result blank = with_data_gone(3);
  blank.inputs.own_record_gone = GENERATE(true, false);
  CHECK(empty.render(blank).outcome == (blank.inputs.own_record_gone ? stored : rejected));

  Site site;
  site.refresh_all();
  site.run(5s, kFaults[5].origin);
  CHECK(site.render(kFaults[5].origin(9)).outcome == held);
  CHECK(site.render(good(10)).outcome == stored);
}

TEST_CASE("a wrong or expired lease writes nothing", "[life]") {
  Site site(1);
  site.lease(1);
  Result forged = good(1, 12);
  forged.lease.secret = 999;
  CHECK(!site.finish(forged).outcome);
  site.now += 2min;
  CHECK(!site.finish(good(1, 12)).outcome);
}

TEST_CASE("only a change that a second render confirms costs a route its verified interval", "[life]") {
  const auto [first, second, missed] = GENERATE(table<std::string, std::string, bool>({
      {"3 hours ago, red green sold", "3 hours ago, red green sold", true},
      {"3 hours ago, red blue", "3 hours ago, pink green", false},
      {"2 days ago, red green", "", false},
      {"3 hours ago, green red", "", false},
  }));
  World world;
  const auto render = [&](const std::string& text) {
    world.render(1, World::html(1, text), {World::saw(1, price(10))});
  };
  render("3 hours ago, red green");
  render(first);
  CHECK((world.due_in(1) == 0ms) == !second.empty());
  if (!second.empty()) render(second);
  CHECK(world.distrusted == missed);
}

// Prices change, the site breaks and mends, and renders and probes start, end and are lost, in any order.
TEST_CASE("the guarantees hold for any sequence of probes, renders, faults and crashes", "[life]") {
  constexpr int kPages = 6;
  constexpr int kShared = 50;
  const int seed = GENERATE(range(1, 31));
  INFO("seed " << seed);
  std::mt19937 random(seed);
  World world;
  std::map<int, int> prices;
  std::map<int, Result> in_flight;
  std::map<int, int> probed;  // what the last probe of a source found
  const Fault* fault = nullptr;
  const Fault outage{"", 0, with_api_down};

  const auto truth = [&](int page) {
    return World::result(page, World::html(page, fmt::format("EUR {} and {}", prices[page], prices[kShared])),
                         {World::saw(page, price(prices[page])),
                          World::saw(kShared, price(prices[kShared]), SourceKind::learned, "nav")});
  };
  std::map<std::int64_t, std::map<int, int>> shown;  // the prices in each good snapshot, by its etag
  const auto origin = [&](int page) {
    Result made = truth(page);
    shown[made.snapshots[0].facts.etag] = {{page, prices[page]}, {kShared, prices[kShared]}};
    return fault != nullptr ? fault->origin(page) : made;
  };
  const auto probe = [&](int source) {
    if (fault != nullptr) return static_cast<void>(world.probe(source, Probe{}));
    world.probe(source, price(probed[source] = prices[source]));
  };
  for (int page = 1; page <= kPages; ++page) world.render(origin(page));

  // Well within the five minutes after which a result with no witness is believed.
  for (int step = 0; step < 150; ++step) {
    world.now += Duration(random() % 1500);
    const int page = 1 + static_cast<int>(random() % kPages);
    const int source = random() % 4 == 0 ? kShared : page;
    const auto action = random() % 20;
    if (action < 2) {
      ++prices[source];
    } else if (action < 6) {
      probe(source);
    } else if (action < 12 && !in_flight.contains(page)) {
      world.lease(page);
      in_flight.emplace(page, origin(page));
    } else if (auto made = action < 19 ? in_flight.extract(page) : decltype(in_flight)::node_type(); made) {
      if (action < 18) world.finish(made.mapped());
      world.target(page).lease.reset();
    } else if (action == 19 && step > 30 && (fault == nullptr) == (step < 100)) {
      fault = fault != nullptr ? nullptr : random() % 4 == 0 ? &outage : &kFaults[random() % kFaults.size()];
    }
    for (int each = 1; each <= kPages; ++each) {
      INFO("step " << step << ", page " << each);
      // A bad render never replaces a good snapshot.
      REQUIRE((!world.rows(each).snapshots.empty() && shown.contains(world.rows(each).snapshots[0].etag)));
      // A snapshot known to be outdated is never current, unless its source is too restless to be verified.
      for (const auto& [read, amount] : shown.at(world.rows(each).snapshots[0].etag))
        REQUIRE((amount >= probed[read] || world.outdated(each) || world.source(read).ailment()));
    }
  }

  // A detected change is never lost: once all is well and still, every page shows the truth.
  fault = nullptr;
  for (int page = 1; page <= kPages; ++page) world.target(page).lease.reset();
  for (int pass = 0; pass < 4; ++pass) {
    for (const int source : {1, 2, 3, 4, 5, 6, kShared}) probe(source);
    world.run(15min, origin);
  }
  for (int page = 1; page <= kPages; ++page) {
    CHECK(world.rows(page).snapshots.at(0).etag == truth(page).snapshots[0].facts.etag);
    CHECK((!world.outdated(page) && !world.rows(page).suspicion));
  }
  CHECK(world.incidents.empty());
}

}  // namespace
}  // namespace prerenderd::test
