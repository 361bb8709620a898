#include <fmt/format.h>

#include <random>
#include <set>

#include "scheduler/sitemap/comparison.h"
#include "scheduler/sitemap/intake.h"
#include "scheduler/sitemap/next_walk.h"
#include "support/catch.h"

namespace prerenderd::sitemap {
namespace {

using Pages = std::map<int, Lastmod>;           // by page number
using Sitemaps = std::map<std::string, Pages>;  // by name

std::string url_of(int page) {
  return fmt::format("https://s.example/p/{}", page);
}

TargetId id_of(int page) {
  return TargetId{stable_hash(url_of(page))};
}

Pages range(int from, int to, Lastmod lastmod = kNoLastmod) {
  Pages pages;
  for (int page = from; page < to; ++page) pages[page] = lastmod;
  return pages;
}

// The decisions of walks, over a set that stands for the listed targets.
struct Walks {
  struct Result {
    std::size_t created = 0;
    std::size_t unlisted = 0;
    std::size_t held = 0;
    std::map<std::string, Changes> changes;
  };

  Result walk(const Sitemaps& sitemaps, Duration later = 15min, bool complete = true) {
    now += later;
    inventory = {};
    for (const TargetId id : listed) inventory[id].standing = Standing::listed;
    for (auto& [name, document] : documents) {
      document.reached = false;
      recall_lastmods(document, inventory);
    }
    Result result;
    for (const auto& [name, pages] : sitemaps) {
      Intake intake(site, 24h, inventory);
      for (const auto& [page, lastmod] : pages) intake.add({url_of(page), lastmod});
      result.created += intake.listings();
      for (const Listing& listing : intake.take_listings()) listed.insert(listing.page.id);
      result.changes[name] = intake.update(documents[name], {.etag = "e"}, now);
      documents[name].url = name;
      documents[name].reached = true;
    }
    const Comparison comparison = compare_site(documents, inventory, complete, 1h, now);
    for (const TargetId id : comparison.unlist) result.unlisted += listed.erase(id);
    for (const Document* document : comparison.forgotten) documents.erase(std::string(document->url));
    result.held = comparison.held.size();
    return result;
  }

  Site site{.origins = {"https://s.example"}};
  std::set<TargetId> listed;
  Documents documents;
  Inventory inventory;
  WallTime now{1000h};
};

TEST_CASE_METHOD(Walks, "Only a complete walk unlists, and a move between sitemaps is no change",
                 "[sitemap]") {
  CHECK(walk({{"a", range(0, 10)}, {"b", range(5, 20)}}).created == 20);
  const Result moved = walk({{"b", range(0, 2)}, {"c", range(2, 20)}});
  CHECK(moved.created + moved.unlisted + moved.held == 0);
  CHECK_FALSE(documents.contains("a"));

  CHECK(walk({{"c", range(2, 18)}}, 15min, false).unlisted == 0);
  CHECK(walk({{"b", range(0, 2)}, {"c", range(2, 18)}}).unlisted == 2);
  CHECK_FALSE(listed.contains(id_of(19)));
}

TEST_CASE_METHOD(Walks, "A sitemap that loses more than half is held until that has lasted", "[sitemap]") {
  const int size = GENERATE(6, 1000);
  const Pages other = range(5000, 8000);
  walk({{"a", range(0, size)}, {"b", other}});

  SECTION("half is believed at once") {
    CHECK(walk({{"a", range(0, size / 2)}, {"b", other}}).unlisted == std::size_t(size / 2));
  }
  SECTION("a loss that lasts is believed, and others are not held up") {
    Sitemaps shrunk{{"b", range(5001, 8000)}};
    if (GENERATE(true, false)) shrunk["a"] = {};
    const Result first = walk(shrunk);
    CHECK(first.held == 1);
    CHECK(first.unlisted == 1);
    CHECK(walk(shrunk, 59min).unlisted == 0);
    const Result last = walk(shrunk, 1min);
    CHECK(last.held == 0);
    CHECK(last.unlisted == std::size_t(size));
  }
  SECTION("recovery ends the hold, and the next loss starts its own") {
    CHECK(walk({{"a", range(0, 1)}, {"b", other}}).held == 1);
    const Result recovered = walk({{"a", range(0, size)}, {"b", other}});
    CHECK(recovered.held + recovered.created + recovered.unlisted == 0);
    CHECK(walk({{"a", range(0, 1)}, {"b", other}}, 2h).unlisted == 0);
  }
  SECTION("a loss first met by an incomplete walk is still sudden") {
    walk({{"a", range(0, 1)}}, 15min, false);
    CHECK(walk({{"a", range(0, 1)}, {"b", other}}, 2h).held == 1);
  }
}

TEST_CASE_METHOD(Walks, "A site of many tiny sitemaps is held as a whole", "[sitemap]") {
  Sitemaps sitemaps;
  for (int page = 0; page < 10; ++page) sitemaps[std::to_string(page)] = range(page, page + 1);
  walk(sitemaps);
  CHECK(walk({{"0", range(0, 1)}}).unlisted == 0);
  CHECK(walk({{"0", range(0, 1)}}, 1h).unlisted == 9);
}

TEST_CASE_METHOD(Walks, "Property: no listed page is unlisted, and a steady site settles exactly",
                 "[sitemap]") {
  std::mt19937 random(8);
  for (int round = 0; round < 150; ++round) {
    Sitemaps sitemaps;
    std::set<TargetId> present;
    for (unsigned count = random() % 40; count > 0; --count) {
      const int page = static_cast<int>(random() % 40);
      sitemaps[std::to_string(random() % 4)][page] = kNoLastmod;
      present.insert(id_of(page));
    }
    const bool complete = random() % 3 != 0;
    const Result result = walk(sitemaps, 10min, complete);
    REQUIRE((complete || result.unlisted == 0));
    REQUIRE(std::ranges::includes(listed, present));
    if (!complete || round % 4 != 0) continue;
    REQUIRE(walk(sitemaps, 1h).held == 0);
    REQUIRE(listed == present);
    REQUIRE(documents.size() == sitemaps.size());
  }
}

TEST_CASE_METHOD(Walks, "A moved lastmod is a hint, also when the page changes sitemap", "[sitemap]") {
  walk({{"a", {{1, 100}, {2, 100}, {3, 100}, {4, kNoLastmod}, {5, 100}}}, {"b", {{5, 900}}}});
  const Sitemaps next{{"a", {{1, 200}, {4, 200}, {5, 100}}}, {"b", {{2, 200}, {3, 100}, {5, 900}}}};
  Result result = walk(next);
  CHECK(result.changes["a"].moved == std::vector<Page>{{id_of(1), 200}});
  CHECK(result.changes["b"].moved == std::vector<Page>{{id_of(2), 200}});
  CHECK(result.changes["a"].hints == Hints::follow);

  result = walk(next);
  CHECK(result.changes["a"].moved.empty());
  CHECK_FALSE(result.changes["a"].pages_differ);
}

TEST_CASE_METHOD(Walks, "lastmod is ignored where it does not predict change", "[sitemap]") {
  const auto hints = [&](const Pages& pages, Duration later = 15min) {
    const Changes changes = walk({{"a", pages}}, later).changes["a"];
    REQUIRE_FALSE(changes.moved.empty());
    return changes.hints;
  };
  walk({{"a", range(0, 50, 100)}});
  Trust& trust = documents["a"].trust;
  CHECK(hints(range(0, 50, 200)) == Hints::sample);
  CHECK(documents["a"].validators.empty());

  SECTION("a sample that changed releases the rest") {
    trust.add_verdicts(8, 7);
    CHECK(hints(range(0, 50, 200)) == Hints::follow);
  }
  SECTION("a sample that did not ends the matter, until later trials say otherwise") {
    trust.add_verdicts(8, 0);
    CHECK(hints(range(0, 50, 200)) == Hints::ignore);
    Pages pages = range(0, 50, 200);
    pages[0] = 300;
    CHECK(hints(pages) == Hints::ignore);
    trust.add_verdicts(4, 4);
    pages[1] = 300;
    CHECK(hints(pages) == Hints::follow);
  }
  SECTION("a sample with no verdict is given up") {
    CHECK(hints(range(0, 50, 200), 2h) == Hints::ignore);
  }
  SECTION("the time of generation is ignored even if every render differs") {
    trust.add_verdicts(8, 8);
    CHECK(hints(range(0, 50, 300)) == Hints::ignore);
    CHECK(hints(range(0, 50, 400)) == Hints::ignore);
  }
}

TEST_CASE_METHOD(Walks, "A request is conditional only while that is safe", "[sitemap]") {
  walk({{"a", range(0, 3)}});
  const Document& document = documents["a"];
  const std::int64_t rules = key_rules(site);
  CHECK(may_ask_conditionally(document, inventory, rules, now + 23h));
  CHECK_FALSE(may_ask_conditionally(document, inventory, rules, now + 24h));
  Inventory emptied;
  CHECK_FALSE(may_ask_conditionally(document, emptied, rules, now));
  site.routes.push_back({.path = Pattern("^/p/"), .exclude = true});
  CHECK_FALSE(may_ask_conditionally(document, inventory, key_rules(site), now));

  CHECK(validators_of("", "noon", "noon").empty());
  CHECK(validators_of("", "noon", "later").last_modified == "noon");
}

TEST_CASE_METHOD(Walks, "URLs that are mostly on another origin get a warning with the cause", "[sitemap]") {
  const auto [origin, cause] = GENERATE(values<std::pair<std::string, std::string>>({
      {"https://www.s.example", "only by www."},
      {"http://s.example", "only by http against https."},
      {"http://localhost:3000", "another host or port"},
  }));
  Intake intake(site, 24h, inventory);
  intake.add({url_of(1)});
  intake.add({origin + "/a"});
  CHECK(intake.foreign_warning().empty());
  intake.add({origin + "/b"});
  CHECK(intake.foreign_warning().starts_with("2 of 3 URLs"));
  CHECK(intake.foreign_warning().find(cause) != std::string::npos);
}

std::vector<Listing> listings_of(int count, Duration interval) {
  std::vector<Listing> listings;
  listings.reserve(count);
  for (int page = 0; page < count; ++page) listings.push_back({.page = {id_of(page)}, .interval = interval});
  return listings;
}

TEST_CASE("First renders spread evenly over the window or the interval", "[sitemap]") {
  const Duration window = GENERATE(Duration(200ms), Duration(15min));
  std::vector<Listing> listings = listings_of(10'000, 24h);
  plan_first_renders(listings, window, 5000);
  std::array<std::array<int, 10>, 2> tenths{};
  for (const Listing& listing : listings) {
    ++tenths.at(listing.soon ? 1 : 0).at(listing.due_in * 10 / (listing.soon ? window : 24h));
  }
  for (const auto& path : tenths) {
    CHECK(std::ranges::min(path) > 400);
    CHECK(std::ranges::max(path) < 600);
  }
  CHECK(std::ranges::count(listings, true, &Listing::soon) == 5000);
}

TEST_CASE("The fast path is only for first renders that it would hasten", "[sitemap]") {
  std::vector<Listing> listings = listings_of(4, 24h);
  listings[0].interval = 15min;
  listings[1].standing = Standing::unlisted;
  listings[2].standing = Standing::discovered;
  plan_first_renders(listings, 15min, 1);
  CHECK(std::ranges::count(listings, true, &Listing::soon) == 1);
  CHECK(listings[2].soon);

  plan_first_renders(listings, 0s, 10);
  CHECK(std::ranges::none_of(listings, &Listing::soon));
  CHECK(listings[3].due_in == jitter(id_of(3), 24h));
}

TEST_CASE("A large download delays the next walk, and a failure hastens it", "[sitemap]") {
  CHECK(wait_after_walk(15min, 0) == 15min);
  CHECK(wait_after_walk(15min, 100UL << 20) == 5h);
  CHECK(wait_after_walk(15min, 1UL << 40) == 24h);
  CHECK(wait_after_walk(48h, 1UL << 40) == 48h);
  CHECK_FALSE(wait_after_walk(0s, 1));
  CHECK(wait_after_failure(15min, 1) == 5s);
  CHECK(wait_after_failure(15min, 3) == 20s);
  CHECK(wait_after_failure(15min, 1'000'000) == 15min);
}

}  // namespace
}  // namespace prerenderd::sitemap
