#include "clients/services.h"
#include "support/catch.h"
#include "support/daemon.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/text.h"
#include "support/wait.h"

using namespace prerenderd::test;

namespace {

const std::vector<std::string> kApps{"supabase", "rpc",    "contentful", "storyblok", "algolia",
                                     "shopify",  "apollo", "persisted",  "urql",      "sanity"};

// Serves each app at /APP/101 and /APP/102, and gives those paths.
std::vector<std::string> deploy(Origin& site, const Services& services) {
  const std::string folder = PRERENDERD_SOURCE_DIR "/tests/interop/clients";
  const Scratch built;
  const Program esbuild({folder + "/node_modules/.bin/esbuild", folder + "/apps/*.js", "--bundle", "--minify",
                         "--format=esm", fmt::format("--define:KEY='{}'", Services::key_of("")),
                         "--outdir=" + built.path().string()});
  const int status = esbuild.wait();
  INFO(esbuild.err());
  REQUIRE(status == 0);
  std::vector<std::string> paths;
  for (const std::string& app : kApps) {
    const std::string script = fmt::format("/assets/{}-5d8e2c4a.js", app);
    site.set(script, {.body = read_file(built.path() / (app + ".js")),
                      .type = "text/javascript",
                      .headers = {{"cache-control", "max-age=31536000, immutable"}}});
    for (const int id : {101, 102}) {
      site.set(paths.emplace_back(fmt::format("/{}/{}", app, id)),
               {.body = fmt::format("<!doctype html><title>Shop</title><main data-api='{}'></main>"
                                    "<script type=module src={}></script>",
                                    services.origin().url(), script)});
    }
  }
  site.list(paths);
  return paths;
}

TEST_CASE("apps on real client libraries are verified with no rule, and an edit renders its page alone",
          "[clients]") {
  Services services;
  Origin site;
  const std::vector<std::string> paths = deploy(site, services);
  Postgres postgres;
  const Daemon daemon({site.url(),
                       postgres.url(),
                       {"site.api_origins=" + services.origin().url(), "probe.interval=300ms",
                        "probe.rate_per_second=500", "render.warm_rate=100"}});
  const auto await_verified = [&] {
    for (const std::string& path : paths) {
      const bool verified =
          eventually([&] { return daemon.target(site.url(path))["verified"] == true; }, 120s);
      INFO(daemon.target(site.url(path)).dump());
      REQUIRE(verified);
    }
  };
  const auto edit = [&](const std::string& app, int id, int price) {
    services.set_price(app, id, price);
    const std::string url = site.url(fmt::format("/{}/{}", app, id));
    const bool shown = eventually([&] { return daemon.page(url).has(fmt::format("EUR {}", price)); });
    INFO(daemon.target(url).dump());
    REQUIRE(shown);
  };

  await_verified();
  for (const std::string& path : paths) {
    INFO(path);
    CHECK(daemon.page(site.url(path)).has("EUR 10"));
  }
  double renders = daemon.await_settled();
  for (const std::string& app : kApps) {
    INFO(app);
    edit(app, 101, 12);
    CHECK(daemon.await_settled() == ++renders);
  }

  // A probe that has only the hash of a query needs a render to register its text again.
  services.forget_queries();
  edit("persisted", 101, 14);
  edit("persisted", 102, 14);
  await_verified();

  std::string shown = daemon.log() + daemon.status().dump();
  for (const std::string& path : paths) shown += daemon.target(site.url(path)).dump();
  CHECK(!mentions(shown, Services::key_of("")));
  const auto writes = services.origin().requests("/rest/v1/rpc/count_view");
  CHECK(!writes.empty());
  CHECK(std::ranges::all_of(writes, [](const Origin::Request& one) {
    return mentions(prerenderd::http::header(one.headers, "user-agent"), "Chrome");
  }));
}

}  // namespace
