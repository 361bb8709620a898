#include <fmt/format.h>

#include "support/catch.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"
#include "support/series.h"

using namespace prerenderd::test;

TEST_CASE("a docsify site is rendered, and only the pages whose Markdown changed are rendered again",
          "[docsify]") {
  const std::string docsify =
      read_file(PRERENDERD_SOURCE_DIR "/tests/interop/docsify/node_modules/docsify/lib/docsify.min.js");
  REQUIRE(!docsify.empty());
  Origin origin;
  const auto publish = [&](const std::string& file, const std::string& text) {
    origin.set(file, {.body = text, .type = "text/markdown"});
  };
  const std::map<std::string, std::string> headings{
      {"/", "Welcome"}, {"/install", "Installing"}, {"/usage", "Everyday use"}};
  for (const auto& [path, heading] : headings) {
    origin.set(path, {.body = R"(<!doctype html><meta charset="utf-8"><div id="app"></div>
      <script>window.$docsify = {routerMode: 'history', loadSidebar: true};</script><script src="/docsify.js"></script>)"});
    publish(path == "/" ? "/README.md" : path + ".md", fmt::format("# {}\n\nSome text.\n", heading));
  }
  origin.set("/docsify.js", {.body = docsify, .type = "text/javascript"});
  publish("/_sidebar.md", "- [Home](/)\n- [Install](/install)\n");
  origin.list({"/", "/install", "/usage"});

  Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), {"probe.interval=300ms", "probe.rate_per_second=200"}});
  daemon.await_metric(kStored, 3);
  for (const auto& [path, heading] : headings) {
    const Fetched page = daemon.page(origin.url(path));
    CHECK(page.header("x-prerenderd-cache") == "hit");
    CHECK(page.has(fmt::format("<span>{}</span></a></h1>", heading)));
    CHECK(!page.has("<script"));
  }
  CHECK(daemon.await_settled() == 3);

  publish("/install.md", "# Installing\n\nNow with one command.\n");
  daemon.await_metric(kStored, 4);
  CHECK(daemon.await_settled() == 4);
  CHECK(daemon.page(origin.url("/install")).has("Now with one command."));

  publish("/_sidebar.md", "- [Home](/)\n- [Install](/install)\n- [Daily work](/usage)\n");
  daemon.await_metric(kStored, 7);
  CHECK(daemon.await_settled() == 7);
  for (const auto& [path, heading] : headings) CHECK(daemon.page(origin.url(path)).has("Daily work"));
}
