#include <regex>

#include "support/catch.h"
#include "support/daemon.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/wait.h"

using namespace prerenderd::test;

TEST_CASE("a changed price in the example shop is rendered unasked, with its rule or without", "[example]") {
  const bool with_rule = GENERATE(true, false);
  const std::string folder = PRERENDERD_SOURCE_DIR "/deploy/example-shop/";
  const Scratch scratch;
  auto products = nlohmann::json::parse(read_file(folder + "products.json"));
  const Program shop({"node", folder + "server.mjs", "--port", "0", "--products",
                      scratch.write("products.json", products.dump())});
  REQUIRE(eventually([&] { return shop.out().ends_with('\n'); }));
  const std::string site = shop.out().substr(0, shop.out().size() - 1);
  const std::string config =
      std::regex_replace(read_file(folder + "prerenderd.toml"), std::regex("http://127.0.0.1:8080"), site);

  Postgres postgres;
  const Daemon daemon(
      {site, postgres.url(), {"probe.interval=300ms", "probe.rate_per_second=200"}, with_rule ? config : ""});
  daemon.await_metric(kStored, 7);
  const double settled = daemon.await_settled();

  products["1"]["price"] = 51;
  scratch.write("products.json", products.dump());
  daemon.await_metric(kStored, 9);
  CHECK(daemon.await_settled() == settled + 2);
  for (const char* path : {"/p/1", "/"}) {
    const Fetched page = daemon.page(site + path);
    CHECK(page.header("x-prerenderd-cache") == "hit");
    CHECK(page.has("51.00"));
  }
}
