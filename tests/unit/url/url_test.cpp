#include "scheduler/url/url.h"

#include <fmt/format.h>

#include <random>

#include "scheduler/url/site.h"
#include "support/catch.h"

namespace prerenderd {
namespace {

using Pair = std::pair<std::string, std::string>;

const Site kSite{.origins = {"https://shop.example", "https://xn--bcher-kva.example"}};

std::string key_of(std::string_view url, const Site& site = kSite) {
  const auto keyed = site.key(url);
  if (const auto* refusal = std::get_if<KeyRefusal>(&keyed)) return std::string(name_of(*refusal));
  CHECK(std::get<UrlKey>(keyed).id == TargetId{stable_hash(std::get<UrlKey>(keyed).url)});
  return std::get<UrlKey>(keyed).url;
}

TEST_CASE("Spellings that the standards call equal have one normal form", "[url]") {
  const auto [written, normal] = GENERATE(values<Pair>({
      {"HTTPS://Shop.Example", "https://shop.example/"},
      {"https://shop.example:443?a", "https://shop.example/?a"},
      {"http://shop.example:080/", "http://shop.example/"},
      {"http://shop.example:/", "http://shop.example/"},
      {"http://shop.example:443/", "http://shop.example:443/"},
      {"http://sh%6Fp.example/", "http://shop.example/"},
      {"https://BÜCHER.example/", "https://xn--bcher-kva.example/"},
      {"https://faß.example/", "https://xn--fa-hia.example/"},
      {"http://[2001:DB8:0:0::1]:80/", "http://[2001:db8::1]/"},
      {"http://a/b/./c/../../../d/.", "http://a/d/"},
      {"http://a/b/%2e%2E/c//../.d/..e", "http://a/c/.d/..e"},
      {"http://a/?x=/../y", "http://a/?x=/../y"},
      {"http://a/%7e%41%2f%c3%a9", "http://a/~A%2F%C3%A9"},
      {"http://a/café?q=é", "http://a/caf%C3%A9?q=%C3%A9"},
      {"http://a/a b|c\\?f[]=100%&g=%zz'", "http://a/a%20b%7Cc%5C?f%5B%5D=100%25&g=%25zz%27"},
      {" http://a/b#top\n", "http://a/b"},
      {"http://a#!/b c?d#e", "http://a/#!/b%20c?d%23e"},
  }));
  CHECK(normalize_url(written) == normal);
}

TEST_CASE("What is not an absolute web URL has no normal form", "[url]") {
  const std::string url =
      GENERATE(as<std::string>(), "", "/a", "shop.example/a", "ftp://a/", "http:/a", "http://", "http:///a",
               "http://:80/", "http://a:65536/", "http://a:8x/", "http://a:-1/", "http://user@a/",
               "http://a:b@c/", "http://a\\b/", "http://a b/", "http://a%2Fb/", "http://a%00b/",
               "http://[::1/", "http://[x]/", "http://[::1]x/", "http://a/b\r\nc: d",
               std::string("http://a/\0b", 11), "http://\xff/", "http://a\xEF\xBC\x8F/");
  CAPTURE(url);
  CHECK_FALSE(normalize_url(url));
}

TEST_CASE("Different pages never share a key", "[url]") {
  const auto [one, other] = GENERATE(values<Pair>({{"/a%2Fb", "/a/b"},
                                                   {"/?a=1%26b", "/?a=1&b"},
                                                   {"/a", "/a/"},
                                                   {"/a", "/A"},
                                                   {"/a//b", "/a/b"},
                                                   {"/?q=a+b", "/?q=a%2Bb"},
                                                   {"/?a&b", "/?b&a"},
                                                   {"/%2541", "/%41"},
                                                   {"/#!a", "/#!b"},
                                                   {"/?ref=a", "/"}}));
  CHECK(key_of("https://shop.example" + one) != key_of("https://shop.example" + other));
}

TEST_CASE("A key drops tracking parameters, or keeps those that its route lists", "[url]") {
  CHECK(key_of("https://shop.example/a?utm_source=x&gclid=1#top") == "https://shop.example/a");
  CHECK(key_of("https://shop.example/a?b=1&UTM_Medium&fbclid=2&c#!d") == "https://shop.example/a?b=1&c#!d");
  CHECK(key_of("https://shop.example/a?b=utm_c&xgclid=1") == "https://shop.example/a?b=utm_c&xgclid=1");
  CHECK(key_of("https://shop.example/#!a?utm_b") == "https://shop.example/#!a?utm_b");

  Site site = kSite;
  site.routes = {{.path = Pattern("^/cart"), .exclude = true},
                 {.path = Pattern("^/c/"), .keep_params = {{"page", "f[]", "utm_id"}}},
                 {.path = Pattern("^/c"), .keep_params = std::vector<std::string>{}}};
  CHECK(key_of("https://shop.example/c/1?sort=a&page=2&f[]=x&utm_id=3", site) ==
        "https://shop.example/c/1?page=2&f%5B%5D=x&utm_id=3");
  CHECK(key_of("https://shop.example/contact?page=2", site) == "https://shop.example/contact");
  CHECK(key_of("https://shop.example/x/../%63art", site) == "excluded");
  CHECK(site.route("https://shop.example/x?/cart") == nullptr);
}

TEST_CASE("A key is refused by name", "[url]") {
  CHECK(key_of("shop.example") == "malformed");
  CHECK(key_of("http://shop.example/") == "foreign_origin");
  CHECK(key_of("https://shop.example.other.example/") == "foreign_origin");
  CHECK(key_of("https://bücher.example/") == "https://xn--bcher-kva.example/");
  CHECK(key_of("https://shop.example/" + std::string(kMaxUrlBytes, 'a')) == "too_long");
  CHECK(key_of("https://shop.example/" + std::string(kMaxUrlBytes / 2, '|')) == "too_long");
}

TEST_CASE("References resolve as RFC 3986 says", "[url]") {
  const auto [reference, resolved] = GENERATE(values<Pair>({{"x", "https://h/a/x"},
                                                            {"/x y", "https://h/x y"},
                                                            {"../../x/./", "https://h/x/"},
                                                            {"//o/x", "https://o/x"},
                                                            {"?r", "https://h/a/b?r"},
                                                            {"#g", "https://h/a/b?q/r#g"},
                                                            {"", "https://h/a/b?q/r"},
                                                            {"x?y=/../z:1", "https://h/a/x?y=/../z:1"},
                                                            {"HTTP://O/./x", "HTTP://O/./x"},
                                                            {"mailto:a", "mailto:a"}}));
  CHECK(resolve_url("https://h/a/b?q/r#f", reference) == resolved);
  CHECK(resolve_url("https://h", "x") == "https://h/x");
  CHECK_FALSE(resolve_url("", "/x"));
}

TEST_CASE("A normalised URL splits into its parts", "[url]") {
  CHECK(origin_of("http://a/b/c") == "http://a");
  CHECK(origin_of("https://a:8443/") == "https://a:8443");
  CHECK(path_of("https://a/b?c/d#!e") == "/b");
  CHECK(path_of("https://a/b#!c?d") == "/b");
  CHECK(path_and_query_of("https://a/b?c#!e") == "/b?c");
}

TEST_CASE("Property: respelling keeps a key, and a key is its own key", "[url]") {
  std::mt19937 random(4);
  const auto chance = [&](unsigned in) { return random() % in == 0; };
  constexpr std::string_view kLetters = "abZ09-_~ |\xC3\xA9";
  for (int round = 0; round < 2000; ++round) {
    std::string plain = "https://shop.example";
    std::string respelled = chance(2) ? "HTTPS://SHOP.example:443" : plain;
    for (unsigned segments = 1 + random() % 4; segments > 0; --segments) {
      plain += '/';
      respelled += chance(3) ? "/./x/%2E./" : "/";
      for (unsigned length = random() % 6; length > 0; --length) {
        const auto c = static_cast<unsigned char>(kLetters[random() % kLetters.size()]);
        plain += static_cast<char>(c);
        respelled += chance(2) ? fmt::format("%{:02x}", c) : std::string(1, static_cast<char>(c));
      }
    }
    const std::string key = key_of(plain + "?a=1");
    CAPTURE(plain, respelled);
    REQUIRE(key.starts_with("https://"));
    REQUIRE(key_of(respelled + "?utm_term=x&%61=1#part") == key);
    REQUIRE(key_of(key) == key);
  }
}

TEST_CASE("Property: any text is refused or gets a stable, printable key", "[url]") {
  std::mt19937 random(5);
  const std::vector<std::string> pieces{"/",  ".", "..", "%", "%2", "%2e", "%25", "4", "1",     "?",   "&",
                                        "#!", "#", "=",  " ", "\\", "\t",  "é",   "'", "gclid", "utm_"};
  for (int round = 0; round < 4000; ++round) {
    std::string tail;
    for (unsigned count = random() % 10; count > 0; --count) tail += pieces[random() % pieces.size()];
    CAPTURE(tail);
    REQUIRE(percent_decode(percent_encode(tail)) == tail);
    const std::string key = key_of("https://shop.example/" + tail);
    if (key == "malformed") continue;
    REQUIRE(std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~' && c != '\\'; }));
    REQUIRE(key_of(key) == key);
  }
}

}  // namespace
}  // namespace prerenderd
