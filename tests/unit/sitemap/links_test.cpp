#include "scheduler/sitemap/links.h"

#include <fmt/format.h>

#include "scheduler/target/snapshot.h"
#include "support/catch.h"

namespace prerenderd::sitemap {
namespace {

using Paths = std::vector<std::string>;

const std::string kOrigin = "https://shop.example";

Paths links(const std::string& html, const Headers& headers = {}) {
  const Site site{{kOrigin}, {{.path = Pattern("^/cart"), .exclude = true}}};
  Paths paths;
  for (const UrlKey& key : links_in({.headers = headers, .html = html}, kOrigin + "/p/1", site))
    paths.push_back(key.url.substr(kOrigin.size()));
  return paths;
}

TEST_CASE("links are followed within the site, once each", "[links]") {
  CHECK(links("<a href=2><a href='/a#top'><a href=/a><a href='/b?utm_source=x'><a href='/list?page=2'>") ==
        Paths{"/p/2", "/a", "/b", "/list?page=2"});
  CHECK(links("<base href=/docs/><a href=start>", {{"location", "/en/"}}) == Paths{"/en/", "/docs/start"});
  for (const char* link :
       {"https://other.example/", "mailto:a@b.example", "/cart", "/manual.pdf", "/a rel='ugc nofollow'",
        "/list?color=red&amp;size=2", "/list?sort=price", "/a/b/a/b/a/b", "/calendar?month=2031-01"}) {
    CHECK(links(fmt::format("<a href={}>", link)).empty());
  }
  CHECK(links("<a href=/a><meta name=robots content='index, nofollow'>").empty());
  CHECK(links("<a href=/a>", {{"x-robots-tag", "nofollow"}}).empty());

  std::string many;
  for (std::size_t i = 0; i < 2 * kMaxLinksPerPage; ++i) many += fmt::format("<a href=/n/{}>", i);
  CHECK(links(many).size() == kMaxLinksPerPage);
}

TEST_CASE("robots.txt binds by its longest matching rule, in the group for us or else for anyone",
          "[links]") {
  const std::string robots =
      "\xEF\xBB\xBFUser-agent: *\r\nUser-agent: other\r\nDisallow: /private # note\r\nAllow: "
      "/private/open\r\n"
      "disallow: /*.php$\nDisallow: /café\nDisallow:\n\nUser-agent: GPTBot\nDisallow: /\n";
  const auto allows = [](const std::string& text, const std::string& path) {
    return robots_allow(robots_rules(text, kOrigin), kOrigin + path);
  };
  for (const char* path : {"/", "/private/open/1", "/a.php?x=1"}) CHECK(allows(robots, path));
  for (const char* path : {"/private", "/private/1", "/a/b.php", "/caf%C3%A9"})
    CHECK_FALSE(allows(robots, path));
  CHECK(allows(robots + "User-agent: prerenderd\nDisallow: /x\n", "/private"));
}

TEST_CASE("an app's not-found page is learned, unless it looks like the home page or a login", "[links]") {
  const auto learn = [](const std::string& made_up, int status = 200) {
    return NotFoundPage::learn(kOrigin + "/made-up-7", {.captures = {{.status = status, .html = made_up}}},
                               {.captures = {{.html = "<h1>Welcome</h1><p>Kettles for all"}}});
  };
  CHECK_FALSE(learn("<h1>Welcome</h1><p>Kettles for all"));
  CHECK_FALSE(learn("<h1>Sign in</h1><input type=password>"));
  CHECK_FALSE(learn("<h1>Lost?</h1>", 404));
  const NotFoundPage lost = learn("<h1>Lost?</h1>").value();
  CHECK(lost.matches(kOrigin + "/x", "<link rel=canonical href=/x><h1>Lost?</h1>"));
  CHECK_FALSE(lost.matches(kOrigin + "/x", "<h1>Lost?</h1><img src=poster.jpg>"));
  CHECK(learn("<p>/made-up-7 was not found").value().matches(kOrigin + "/a/b", "<p>/a/b was not found"));
  CHECK_FALSE(
      learn("<h1>Product made-up-7</h1>").value().matches(kOrigin + "/kettle", "<h1>Product kettle</h1>"));
}

}  // namespace
}  // namespace prerenderd::sitemap
