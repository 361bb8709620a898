#include "scheduler/source/fields.h"

#include <nlohmann/json.hpp>

#include <random>

#include "scheduler/base/html.h"
#include "support/catch.h"

namespace prerenderd {
namespace {

TEST_CASE("any bytes become short text that survives storage and still differs", "[probe]") {
  const std::vector<std::string> pieces{"a",  "é",  "€", "😀", "\xff", "\xe2\x82", std::string(1, '\0'),
                                        "\"", "\\", "\n"};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::string bytes;
    for (auto left = random() % 100; left > 0; --left)
      bytes += pieces[random() % (round % 2 == 0 ? 4 : pieces.size())];
    const Fields fields = bounded({{bytes, bytes}});
    REQUIRE(fields.begin()->first.size() <= kMaxFieldNameBytes);
    REQUIRE(fields.begin()->second.size() <= kMaxFieldValueBytes);
    REQUIRE(nlohmann::json(fields).dump().find("\\u0000") == std::string::npos);
    REQUIRE(decode_fields(encode(fields)) == fields);
    REQUIRE(fingerprint(bounded({{bytes, bytes + "\xfe"}})) !=
            fingerprint(bounded({{bytes, bytes + "\xff"}})));
  }
  CHECK(bounded({{"price", "9 €"}}) == Fields{{"price", "9 €"}});
  CHECK(decode_fields("[1").empty());
}

TEST_CASE("a change past the last kept field is seen, and cannot be masked", "[probe]") {
  Fields many;
  for (int i = 0; i < 1000; ++i) many["field " + std::to_string(i)] = "1";
  const Fields before = bounded(many);
  many["field 999"] = "2";
  CHECK(before.size() == kMaxFields);
  CHECK(differences(before, bounded(many)).at(0).field == kOverflowField);
  CHECK_FALSE(is_maskable(kOverflowField));
}

TEST_CASE("differences name what changed, came and went", "[probe]") {
  const Fields before{{"at", "1"}, {"price", "9"}, {"sale", "yes"}, {"same", "x"}};
  const Fields after{{"at", "2"}, {"price", "8"}, {"new", "n"}, {"same", "x"}};
  CHECK(
      differences(before, after) ==
      std::vector<FieldChange>{{"at", "1", "2"}, {"price", "9", "8"}, {"sale", "yes", ""}, {"new", "", "n"}});
  CHECK(fingerprint({{"ab", "c"}}) != fingerprint({{"a", "bc"}}));
}

TEST_CASE("visible text is what a browser shows", "[probe]") {
  const auto [html, text] = GENERATE(table<std::string, std::string>({
      {"<!doctype html><title>T</title><p>one\n  two</p>three", "one two three"},
      {"<SCRIPT>if (a<b) x='</p></scripts>'</Script >a<style>p{}</style>", "a"},
      {"<noscript>Enable scripts</noscript><!-- <p>x</p> -->a<!-->b", "a b"},
      {R"(<a title="x > y" alt='>' href=/a/b>link</a>)", "link"},
      {"<template>a<template shadowrootmode=open>b</template>c</template>d", "d"},
      {R"(<x-a><template shadowrootmode="open">a<template>b</template>c</template></x-a>)", "a c"},
      {"<svg><title/><text>a</text></svg>", "a"},
      {"1 < 2 <", "1 < 2 <"},
      {"a<p class=\"open", "a"},
      {"a<script>open", "a"},
  }));
  CHECK(visible_text(html) == text);
  CHECK(visible_text_bytes(html) == text.size() - std::ranges::count(text, ' '));
}

TEST_CASE("text is found however deep, and broken markup adds none", "[probe]") {
  std::string deep;
  for (int i = 0; i < 50'000; ++i) deep += "<div>";
  CHECK(visible_text(deep + "end") == "end");

  const std::vector<std::string> pieces{"<", ">", "/",   "=",       "\"",       "'",
                                        " ", "x", "!--", "<script", "</script", "<p"};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string html;
    for (auto left = random() % 12; left > 0; --left) html += pieces[random() % pieces.size()];
    REQUIRE(visible_text_bytes(html) <= html.size());
  }
}

}  // namespace
}  // namespace prerenderd
