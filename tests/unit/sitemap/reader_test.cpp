#include "scheduler/sitemap/reader.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <random>
#include <sstream>

#include "scheduler/base/gzip.h"
#include "scheduler/sitemap/frontier.h"
#include "scheduler/sitemap/limits.h"
#include "scheduler/sitemap/mender.h"
#include "support/catch.h"

namespace prerenderd::sitemap {
namespace {

using Urls = std::vector<std::string>;
using Pair = std::pair<std::string, std::string>;

struct Read : Reading {
  Urls urls;
  std::vector<Location> locations;  // whose `url` is gone
};

Read read(std::string_view bytes, std::string base = "https://s.example/maps/a.xml", std::string cut = "") {
  Read result;
  static_cast<Reading&>(result) =
      read_whole({bytes, std::move(base), std::move(cut)}, [&](const Location& found) {
        result.urls.emplace_back(found.url);
        result.locations.push_back({{}, found.lastmod, found.child});
      });
  return result;
}

std::string entry(std::string_view location, std::string_view more = "") {
  return fmt::format("<url><loc>{}</loc>{}</url>\n", location, more);
}

std::string urlset(std::string_view entries) {
  return fmt::format("<?xml version=\"1.0\"?>\n<urlset xmlns=\"urn:s\">\n{}</urlset>\n", entries);
}

std::string repeat(std::string_view text, std::size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

const std::string kA = "https://s.example/a";
const std::string kB = "https://s.example/b";
const std::string kBoth = urlset(entry(kA) + entry(kB));

void expect(const Read& result, Outcome outcome, const Urls& urls, std::string_view message = "") {
  CAPTURE(result.message, message);
  CHECK(name_of(result.outcome) == name_of(outcome));
  CHECK(result.urls == urls);
  CHECK(result.message.find(message) != std::string::npos);
}

TEST_CASE("Untidy sitemaps give their expected URLs", "[sitemap]") {
  const std::string folder = PRERENDERD_SOURCE_DIR "/tests/unit/sitemap/untidy/";
  const auto expected = nlohmann::json::parse(std::ifstream(folder + "expected.json"));
  REQUIRE_FALSE(expected.empty());
  for (const auto& item : expected.items()) {
    CAPTURE(item.key());
    std::ostringstream bytes;
    bytes << std::ifstream(folder + item.key()).rdbuf();
    const int exit = item.value()["exit"];
    const Outcome outcome = exit == 0 ? Outcome::complete : exit == 3 ? Outcome::incomplete : Outcome::failed;
    expect(read(bytes.str(), "https://shop.example/sitemap.xml"), outcome, item.value()["urls"].get<Urls>());
  }
}

TEST_CASE("What generators break around and beside URLs costs none", "[sitemap]") {
  const auto titled = [](std::string_view title) {
    return urlset(entry(kA, fmt::format("<t>{}</t>", title)) + entry(kB));
  };
  const std::string document = GENERATE_COPY(
      "Notice: a < b & c\n" + kBoth, kBoth + "<!-- cached --><script>a<b</script>" + std::string(3, '\0'),
      "<!-- <urlset> --><?xml-stylesheet href='a'?><!DOCTYPE urlset SYSTEM 'a.dtd'>" + kBoth,
      titled("R&D &nbsp;&unknown; &#5; &#xD83D;&#xDE00; &#99999999999; &#; \x0b\x1b \xEF\xBF\xBF"),
      titled("<![CDATA[\x01 & <!--]]> & <!-- <![CDATA[ --> &"),
      urlset("<!--" + repeat("<url>old</url>", 30'000) + "-->" + entry(kA) + entry(kB)),
      urlset(entry(kA, "<i:loc xmlns:i='urn:i'>/image</i:loc><x:loc>/image</x:loc>") + "<url/>" + entry(kB)),
      urlset("<URL><LOC>\xC2\xA0" + kA + "</LOC><loc xmlns=''>../b</loc></URL>"), gzip(gzip(kBoth)),
      gzip(kBoth) + "\n<!-- cached -->");
  CAPTURE(document.substr(0, 300));
  expect(read(document), Outcome::complete, {kA, kB});
}

TEST_CASE("Entities in a URL are decoded once", "[sitemap]") {
  const auto [written, meant] = GENERATE(values<Pair>({{"?a&b&amp;c&#38;d&copy=1&", "?a&b&c&d&copy=1&"},
                                                       {"/caf&eacute;&#xE9;&apos;", "/caféé'"},
                                                       {"?a&amp;amp;b", "?a&amp;b"},
                                                       {"<![CDATA[?a&amp;b&c]]>&d", "?a&amp;b&c&d"}}));
  expect(read(urlset(entry(kA + written))), Outcome::complete, {kA + meant});
}

TEST_CASE("A doubtful URL is dropped, and the read names its line", "[sitemap]") {
  const std::string doubtful = GENERATE(as<std::string>(), kA + "\x05x", kA + "/&unknown;", kA + "\n/x",
                                        kA + "&#0;", "<b>Warning</b>" + kA, kA + " " + kB, "s.example/x",
                                        "www.other.example/x", kA + std::string(100'000, 'x'));
  CAPTURE(doubtful.substr(0, 100));
  expect(read("PHP\n" + urlset(entry(kA) + entry(doubtful) + entry(kB))), Outcome::incomplete, {kA, kB},
         "line 5: ");
}

TEST_CASE("A broken document keeps what came before, and says why", "[sitemap]") {
  expect(read(urlset(entry(kA) + "<url><loc>/x</url>" + entry(kB))), Outcome::incomplete, {kA}, "line 4: ");
  expect(read(urlset(entry(kA) + entry("/caf\xE9") + entry(kB))), Outcome::incomplete, {kA, kB}, "UTF-8");
  expect(read(urlset(entry(kA)) + kBoth), Outcome::incomplete, {kA}, "more entries follow </urlset>");
  expect(read(kBoth, "", "the line dropped"), Outcome::incomplete, {kA, kB}, "the line dropped");
  expect(read(urlset(entry("/a")), ""), Outcome::failed, {}, "relative");
  expect(read(urlset("<url><address>/a</address></url>")), Outcome::failed, {}, "no entry holds a URL");
  expect(read("<!DOCTYPE html><a href='/a'>"), Outcome::failed, {}, "HTML");
  expect(read("<html><feed></feed></html>"), Outcome::failed, {}, "no URL follows");
  expect(read("{\"error\": 1}"), Outcome::failed, {}, "line 1: neither a URL");
  expect(read(" \n"), Outcome::failed, {}, "empty");
  expect(read(urlset("")), Outcome::complete, {});
}

TEST_CASE("A DTD is never read", "[sitemap]") {
  const std::string document =
      "<!DOCTYPE urlset [<!ENTITY e 'x'>]><urlset>" + entry(kA + "&e;") + entry(kB) + "</urlset>";
  expect(read(document), Outcome::incomplete, {kB}, "unknown entity");
  std::string wide = "\xFF\xFE";
  for (const char c : document) wide += {c, '\0'};
  expect(read(wide), Outcome::failed, {}, "DOCTYPE");
}

TEST_CASE("Indexes, feeds and text lists are read", "[sitemap]") {
  const Read index = read(
      "<s:sitemapindex xmlns:s='urn:s'><s:sitemap><s:loc>b.xml</s:loc></s:sitemap>"
      "<s:sitemap> " +
      kA + " </s:sitemap></s:sitemapindex>");
  expect(index, Outcome::complete, {"https://s.example/maps/b.xml", kA});
  CHECK(std::ranges::all_of(index.locations, &Location::child));

  const Read rss = read(
      "<rss><channel><link>/</link><item><guid>/no</guid><atom:link>/no</atom:link><link>/a</link>"
      "<pubDate>Thu, 01 Jan 1970 00:01:00 GMT</pubDate></item><item><guid>17</guid></item>"
      "<item><guid>" +
      kB + "</guid></item></channel></rss>");
  expect(rss, Outcome::complete, {kA, kB});
  CHECK(rss.locations.at(0).lastmod == 60);
  CHECK_FALSE(rss.locations.at(0).child);

  expect(
      read("<feed xml:base='/x/'><link href='/'/><entry><link rel='edit' href='/no'/><link "
           "href='a?b&amp;c&d'/>"
           "<link href='/no'/></entry><entry xml:base='/'><link rel='alternate' href='b'/></entry></feed>"),
      Outcome::complete, {"https://s.example/x/a?b&c&d", kB});

  expect(read("# pages\r" + kA + "\r\r/b"), Outcome::complete, {kA, kB});
  expect(read(kA + "\r\n\r\nFatal error\r\n" + kB), Outcome::incomplete, {kA, kB}, "line 3: ");
  expect(read(kA + "\n" + kB + "\xE9\n"), Outcome::incomplete, {kA}, "line 2: not UTF-8");
  expect(read(kA + "\n" + kB, "", "cut"), Outcome::incomplete, {kA}, "cut");
}

TEST_CASE("Input past a limit is refused", "[sitemap]") {
  expect(read(repeat(gzip(std::string(1UL << 20, ' ')), (kMaxInflatedBytes >> 20) + 1)), Outcome::failed, {},
         "inflates past 256 MiB");
  expect(read(urlset(entry(kA) + repeat("<a>", 1000))), Outcome::incomplete, {kA}, "nest more than");
  expect(read(urlset(entry(kA) + "<a b='" + std::string(2 * kMaxTagBytes, 'c') + "'/>")), Outcome::incomplete,
         {kA}, "a tag is longer");
  std::string attributes;
  for (int each = 0; each <= kMaxAttributes; ++each) attributes += fmt::format(" a{}=''", each);
  expect(read(urlset("<a" + attributes + "/>")), Outcome::failed, {}, "attributes");
}

TEST_CASE("Damaged gzip yields no URL", "[sitemap]") {
  std::string packed = gzip(kBoth);
  CHECK(gunzip(packed + packed, 2 * kBoth.size()) == kBoth + kBoth);
  CHECK_FALSE(gunzip(packed, kBoth.size() - 1));
  CHECK_FALSE(gunzip(packed.substr(0, packed.size() - 1), 1000));
  CHECK(gunzip(gzip(""), 0) == "");
  packed[packed.size() - 6] ^= 1;
  CHECK_FALSE(gunzip(packed, 1000));
  expect(read(packed), Outcome::failed, {}, "damaged");
}

TEST_CASE("Property: a cut document is never complete, and never gives a wrong URL", "[sitemap]") {
  const Urls urls{kA + "/one?x&y", kB + "/two", kA + "/three"};
  std::string xml = urlset(entry(urls[0]) + entry("<![CDATA[" + urls[1] + "]]>") + entry(urls[2]));
  xml.pop_back();
  const std::string whole =
      GENERATE_COPY(std::string(xml), gzip(xml), gzip(fmt::format("{}", fmt::join(urls, "\n"))));
  expect(read(whole), Outcome::complete, urls);
  for (std::size_t length = 0; length < whole.size(); ++length) {
    const Read result = read(whole.substr(0, length));
    CAPTURE(length, result.urls);
    REQUIRE(result.outcome != Outcome::complete);
    REQUIRE(result.urls.size() <= urls.size());
    REQUIRE(std::equal(result.urls.begin(), result.urls.end(), urls.begin()));
  }
}

TEST_CASE("Property: random spellings of many URLs read back exactly", "[sitemap]") {
  std::mt19937 random(6);
  const std::vector<Pair> parts{{"x", "x"},
                                {"&amp;", "&"},
                                {"&y=", "&y="},
                                {"&#233;", "é"},
                                {"é", "é"},
                                {"&eacute;", "é"},
                                {"<![CDATA[&lt;]]>", "&lt;"},
                                {"<!-- & -->", ""}};
  std::string entries;
  Urls urls;
  while (entries.size() < kMaxPreambleBytes + 200'000) {
    std::string written = urls.emplace_back(kA);
    for (unsigned count = random() % 40; count > 0; --count) {
      const Pair& part = parts[random() % parts.size()];
      written += part.first;
      urls.back() += part.second;
    }
    entries += entry(written, "<t>\x02&z;</t>");
  }
  const Read result = read(gzip(urlset(entries)));
  CHECK(result.message.empty());
  CHECK((result.urls == urls));
}

TEST_CASE("Property: mending does not depend on where pieces end", "[sitemap]") {
  std::mt19937 random(7);
  const Urls parts{"<![CDATA[", "]]>",  "<!--",         "-->", "&",
                   "&amp;",     "&#5;", "\xEF\xBF\xBF", "<a>", std::string(70, 'x')};
  for (int round = 0; round < 200; ++round) {
    std::string text;
    while (text.size() < 3000) text += parts[random() % parts.size()];
    Mender mender(true);
    std::string pieced;
    for (std::size_t at = 0, length = 0; at < text.size(); at += length) {
      length = 1 + random() % 100;
      pieced += mender.mend(std::string_view(text).substr(at, length), at + length >= text.size());
    }
    REQUIRE(pieced == Mender(true).mend(text, true));
  }
}

TEST_CASE("lastmod is read in its common spellings", "[sitemap]") {
  constexpr Lastmod kNewYear = 1767225600;
  for (const char* text :
       {"2026", "2026-01", " 2026-1-1 ", "2026/01/01", "2026-01-01T00:00Z", "2026-01-01 00:00:00",
        "2026-01-01T02:00:00.123456+0200", "2025-12-31T18:30:00-05:30", "2026-01-01 00:00:00 UTC",
        "Thu, 01 Jan 2026 00:00:00 GMT", "31 December 25 19:00 EST"}) {
    CAPTURE(text);
    CHECK(parse_lastmod(text) == kNewYear);
  }
  for (const char* text : {"", "yesterday", "0000-00-00", "2026-02-30", "2026-01-01T25:00", "01/02/2026",
                           "2026-", "9999-01-01", "1969-01-01", "2026-01-01x", "1 Foo 2026"}) {
    CAPTURE(text);
    CHECK(parse_lastmod(text) == kNoLastmod);
  }
}

TEST_CASE("robots.txt names sitemaps", "[sitemap]") {
  CHECK(sitemaps_in_robots(
            "\xEF\xBB\xBFSITEMAP :" + kA + " # main\r\nDisallow: /x\n# Sitemap: /no\rsitemap: /b\nSitemap:",
            "https://s.example/robots.txt") == Urls{kA, kB});
}

TEST_CASE("The frontier gives each document once, within its limits", "[sitemap]") {
  Frontier frontier;
  CHECK_FALSE(frontier.add(kA, 0));
  CHECK_FALSE(frontier.add("HTTPS://s.example:443/a", 1));
  CHECK_FALSE(frontier.add(kB, 1));
  CHECK(frontier.add("file:///a", 1));
  CHECK(frontier.add(kA + "/deep", kMaxIndexDepth + 1));
  CHECK(frontier.take()->url == kA);
  CHECK(frontier.reach(kB));
  CHECK_FALSE(frontier.reach(kA));
  CHECK_FALSE(frontier.take());
}

}  // namespace
}  // namespace prerenderd::sitemap
