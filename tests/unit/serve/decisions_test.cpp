#include <random>

#include "scheduler/base/lru.h"
#include "scheduler/serve/agent.h"
#include "scheduler/serve/budgets.h"
#include "scheduler/serve/negotiation.h"
#include "scheduler/serve/render_pace.h"
#include "scheduler/serve/requested_url.h"
#include "scheduler/target/freshness.h"
#include "scheduler/url/url.h"
#include "support/catch.h"

namespace prerenderd {
namespace {

TEST_CASE("every form of the protocol names the same page", "[serve]") {
  const std::string page = "https://shop.example/a%2Fb?q=1%262&r=x+y";
  const std::string escaped = percent_encode(page);
  for (const std::string& target : {"/" + page, "//" + page, "/" + escaped, "/render?url=" + escaped,
                                    "/render?width=9&url=" + escaped + "&x", "/render/" + page,
                                    "/render/" + escaped, "/render/" + escaped + "?wc-inject-shadydom=true",
                                    std::string("/https:/shop.example/a%2Fb?q=1%262&r=x+y")}) {
    CAPTURE(target);
    CHECK(requested_url(target, false) == page);
  }
  CHECK(requested_url("/render?curl=https://shop.example/", false).empty());
  CHECK(requested_url("/", false).empty());
  CHECK(requested_url("/http:/", false) == "http://");
}

TEST_CASE("a proxy's layer of escaping is removed once", "[serve]") {
  CHECK(requested_url("/https://s.example/p%3Fa=1", true) == "https://s.example/p?a=1");
  CHECK(requested_url("/https://s.example/p%3Fa=1", false) == "https://s.example/p%3Fa=1");
  CHECK(requested_url("/https://s.example/a%252Fb%252525", true) == "https://s.example/a%2Fb%2525");
  CHECK(requested_url("/https%3A%2F%2Fs.example%2Fa%252Fb", true) == "https://s.example/a%2Fb");
  CHECK(requested_url("/render?url=https%3A%2F%2Fs.example%2Fa%252Fb", true) == "https://s.example/a%2Fb");
  // A rewrite with no closing "?" appends the query again, and nginx never escapes a query.
  CHECK(requested_url("/https://s.example/p%3Fa=%2526?a=%26", true) == "https://s.example/p?a=%26");
  CHECK(requested_url("/https://s.example/p?a=%26", true) == "https://s.example/p?a=%26");
}

TEST_CASE("_escaped_fragment_ stands for a hash-bang", "[serve]") {
  const auto page = [](const std::string& query) {
    return requested_url("/http://s.example/p" + query, false);
  };
  CHECK(page("?_escaped_fragment_=") == "http://s.example/p");
  CHECK(page("?&_escaped_fragment_") == "http://s.example/p");
  CHECK(page("?a=1&_escaped_fragment_=/x%3Fy=1%26z&b") == "http://s.example/p?a=1&b#!/x?y=1&z");
  CHECK(page("?q=_escaped_fragment_&&r") == "http://s.example/p?q=_escaped_fragment_&&r");
  CHECK(requested_url("/http://s.example/%3F_escaped_fragment_=a%2526b", true) == "http://s.example/#!a&b");
}

TEST_CASE("dot segments that nginx would resolve differently are told apart", "[serve]") {
  for (const std::string path :
       {"/private//../a", "/a%2Fb/../private", "/a%2fb/%2e%2E/private", "/a/b//.."}) {
    CHECK(has_ambiguous_dots("https://s.example" + path));
  }
  for (const std::string path : {"/a/../b", "/a//b", "/a%2Fb/..c", "/a/../b?next=//x%2F"}) {
    CHECK_FALSE(has_ambiguous_dots("https://s.example" + path));
  }
}

TEST_CASE("file names are told from pages", "[serve]") {
  for (const std::string path : {"/report.pdf", "/a/data.JSON?x=1", "/song.mp3"}) {
    CHECK(looks_like_a_file("https://s.example" + path));
  }
  for (const std::string path : {"/", "/index.HTML", "/v1.2", "/a.b/c", "/p?file=a.pdf", "/end."}) {
    CHECK_FALSE(looks_like_a_file("https://s.example" + path));
  }
}

TEST_CASE("the user agent gives the crawler and the device", "[serve]") {
  const Agent phone = read_user_agent(
      "Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X Build/MMB29P) AppleWebKit/537.36 (KHTML, like Gecko) "
      "Chrome/130.0.0.0 Mobile Safari/537.36 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)");
  CHECK(phone.crawler == "google");
  CHECK(phone.device == Device::mobile);
  CHECK(read_user_agent("Mozilla/5.0 (compatible; GPTBot/1.2)").crawler == "openai");
  CHECK(read_user_agent("Mozilla/5.0 (compatible; ClaudeBot/1.0)").device == Device::desktop);
  for (const char* bot :
       {"NewBot/0.1", "NewBot 1.0", "(compatible; NewBot; x)", "newbot", "A link preview"}) {
    CHECK(read_user_agent(bot).crawler == "other");
  }
  CHECK(read_user_agent("Mozilla/5.0 (iPad; CPU OS 17_0) Mobile/15E148").device == Device::tablet);
  for (const char* person :
       {"", "curl/8.1", "Mozilla/5.0 (Linux; Android 10; CUBOT X30) Mobile Safari/537.36"}) {
    CHECK(read_user_agent(person).crawler.empty());
  }

  const std::array both{Device::mobile, Device::desktop};
  CHECK(closest_device(Device::mobile, both) == Device::mobile);
  CHECK(closest_device(Device::tablet, both) == Device::desktop);
  CHECK(closest_device(Device::desktop, std::array{Device::mobile}) == Device::mobile);
}

TEST_CASE("Accept-Encoding and If-None-Match are read as HTTP defines them", "[serve]") {
  for (const char* yes :
       {"gzip", "br, GZIP", "*", "x-gzip", "gzip;q=0.001", "identity;q=0.2, gzip ; Q=0.5", "*;q=0, gzip"}) {
    CAPTURE(yes);
    CHECK(prefers_gzip(yes));
  }
  for (const char* no : {"", "br", "gzip;q=0", "gzip; q=0.000", "*, gzip;q=0", "*;q=0",
                         "gzip;q=0.5, identity", "notgzip", "gzip;q=x"}) {
    CAPTURE(no);
    CHECK_FALSE(prefers_gzip(no));
  }
  CHECK(matches_etag(R"("x", "ab")", R"(W/"ab")"));
  CHECK(matches_etag("*", R"(W/"ab")"));
  CHECK_FALSE(matches_etag(R"(W/"abc")", R"(W/"ab")"));
  CHECK_FALSE(matches_etag("", R"(W/"ab")"));
}

TEST_CASE("Markdown is chosen by q-value, then by order", "[serve]") {
  for (const char* yes :
       {"text/markdown, text/html, */*", "TEXT/Markdown; charset=utf-8", "*/*, text/markdown",
        "text/html;q=0.9, text/markdown", "text/markdown;q=0.5, text/html;q=0.1, */*"}) {
    CAPTURE(yes);
    CHECK(prefers_markdown(yes));
  }
  for (const char* no : {"", "*/*", "text/*", "text/html, text/markdown", "text/markdown;q=0",
                         "text/markdown;q=0.9, text/html", "text/markdown;q=0.5, */*",
                         "text/markdown;q=0.5, text/*;q=0.6", "text/markdownish"}) {
    CAPTURE(no);
    CHECK_FALSE(prefers_markdown(no));
  }
}

TEST_CASE("dates are written in HTTP's form, and read in all three", "[serve]") {
  const WallTime time(784'111'777s);
  CHECK(http_date(time + 999ms) == "Sun, 06 Nov 1994 08:49:37 GMT");
  for (const char* text :
       {"Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"}) {
    CHECK(read_http_date(text) == time);
  }
  for (const char* text : {"", "now", "Sun, 06 Nov 1994 08:49:37 GMT+1"}) CHECK_FALSE(read_http_date(text));
}

TEST_CASE("an origin in a header can add nothing to the path", "[serve]") {
  CHECK(url_on_origin("https://s.example/", "//a%2Fb?_escaped_fragment_=c") == "https://s.example//a%2Fb#!c");
  for (const char* origin :
       {"s.example", "https://s.example/admin", "https://s.example?", "https://s.example#"}) {
    CHECK(url_on_origin(origin, "/p").empty());
  }
  CHECK(url_on_origin("https://s.example", ".other.example/").empty());
}

TEST_CASE("what a request gets", "[serve]") {
  const Instant now = Instant() + 1h;
  PageFacts page{.has_snapshot = true, .fresh_until = now};
  CHECK(decide(page, now, true) == Freshness::hit);
  CHECK(decide(page, now + 1s, true) == Freshness::stale);
  page.unconfirmed = true;
  CHECK(decide(page, now, true) == Freshness::old_snapshot);
  page.outdated = true;
  CHECK(decide(page, now, true) == Freshness::render);
  CHECK(decide(page, now, false) == Freshness::old_snapshot);
  page.withheld = true;
  CHECK(decide(page, now, true) == Freshness::render);
  CHECK(decide(page, now, false) == Freshness::origin);
  CHECK(decide({}, now, true) == Freshness::render);
  CHECK(decide({}, now, false) == Freshness::origin);
  CHECK(decide({.not_html = true, .has_snapshot = true, .fresh_until = now}, now, true) == Freshness::origin);
}

TEST_CASE("the backlog decides early whether to wait", "[serve]") {
  RenderPace pace;
  for (int i = 0; i < 50; ++i) pace.saw_render(2s);
  pace.saw({.ahead = 5, .running = 4}, 0);
  CHECK(pace.ready_within({.ahead = 15}, 10s));
  CHECK_FALSE(pace.ready_within({.ahead = 17}, 10s));
  CHECK(pace.ready_within({.ahead = 0}, 1s));

  // Idle renderers are not lost ones, but a line with no lease means that they are gone.
  pace.saw({}, 0);
  CHECK(pace.renders_per_second() == Approx(2).epsilon(0.01));
  for (int i = 0; i < 5; ++i) pace.saw({.ahead = 5}, 0);
  CHECK(pace.renders_per_second() == Approx(0.5).epsilon(0.01));
}

TEST_CASE("discovery keeps to its rate, and to half of the renderers", "[serve]") {
  const auto taken_in_100s = [](double rate, double capacity) {
    DiscoveryBudget budget;
    int taken = 0;
    for (Instant now; now <= Instant() + 100s; now += 10ms) taken += budget.take(now, rate, capacity) ? 1 : 0;
    return taken;
  };
  CHECK(taken_in_100s(5, 1000) == Approx(50 + 500).margin(1));
  CHECK(taken_in_100s(5, 2) == Approx(50 + 100).margin(1));
  CHECK(taken_in_100s(1e-300, 2) == 1);
  CHECK(taken_in_100s(0, 2) == 0);
}

TEST_CASE("the memory cache drops the least recently used, and never passes its capacity", "[serve]") {
  Lru<int, int> lru(100);
  lru.put(1, 10, 40);
  lru.put(2, 20, 40);
  REQUIRE(*lru.use(1) == 10);
  lru.put(3, 30, 40);
  CHECK(lru.peek(2) == nullptr);
  lru.put(3, 31, 101);
  CHECK(lru.peek(3) == nullptr);
  CHECK(lru.peek(1) != nullptr);

  std::mt19937 random(5);
  for (int i = 0; i < 2000; ++i) {
    const int size = static_cast<int>(random() % 120);
    lru.put(static_cast<int>(random() % 20), size, size);
    lru.erase(1);
    std::size_t held = 0;
    lru.for_each([&](int /*key*/, int value) { held += value; });
    REQUIRE(held == lru.bytes());
    REQUIRE(held <= 100);
  }
}

}  // namespace
}  // namespace prerenderd
