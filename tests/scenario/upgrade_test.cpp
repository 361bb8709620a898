#include <fmt/format.h>

#include <atomic>
#include <fstream>

#include "storage/postgres/migrate.h"
#include "support/catch.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/wait.h"

using namespace prerenderd;
using namespace prerenderd::test;

namespace {

constexpr const char* kApp = R"(<!doctype html><title>Shop</title><main></main><script>
Promise.all(['/api/menu', '/api' + location.pathname].map(url => fetch(url).then(r => r.json()))).then(([menu, item]) =>
  document.querySelector('main').textContent = `${menu.links.map(link => link.name)}: ${location.pathname} costs ${item.price}`)</script>)";

// As version 0.1.0 served them.
const std::map<std::string, std::string> kEtags{{"/p/1", "b433e901aebc482f"},
                                                {"/p/2", "30c0ea1392bbe3be"},
                                                {"/p/3", "4047a6e4189f1faf"},
                                                {"/p/4", "b665dd82dc964873"},
                                                {"/ruled/5", "b66de5c575eac7c5"}};

void restore_schema_3(storage::Connection& db) {
  storage::migrate(db, storage::built_in_migrations().first(3));
  std::ifstream dump(PRERENDERD_SOURCE_DIR "/tests/scenario/upgrade/schema_3.sql");
  db.script(std::string(std::istreambuf_iterator<char>(dump), {}));
  // As if the old version had stopped a moment ago.
  db.script(R"(
    CREATE TEMPORARY TABLE elapsed ON COMMIT DROP AS SELECT now() - max(probed_at) AS span FROM sources;
    UPDATE targets SET due_at = due_at + span, rendered_at = rendered_at + span, rendered_from = rendered_from + span FROM elapsed;
    UPDATE sources SET due_at = now(), probed_at = probed_at + span, changed_at = changed_at + span FROM elapsed)");
}

TEST_CASE("what version 0.1.0 stored opens whole, renders nothing anew, and still finds changes",
          "[upgrade]") {
  Origin origin("127.0.0.85", 8585);
  std::atomic<int> ruled_price = 10;
  origin.list({"/p/1", "/p/2", "/p/3", "/p/4", "/ruled/5"});
  origin.otherwise([&](const Origin::Request& request) -> Origin::Reply {
    const std::string& path = request.target;
    if (!path.starts_with("/api/"))
      return kEtags.contains(path) ? Origin::Reply{.body = kApp} : Origin::Reply{.status = 404};
    // /p/4 changed before the old version stopped, and /p/3 while no version ran.
    const int price = path == "/api/p/4" || path == "/api/p/3" ? 11
                      : path == "/api/ruled/5"                 ? ruled_price.load()
                                                               : 10;
    return {.body = path == "/api/menu"
                        ? fmt::format(R"({{"at":{},"links":[{{"name":"Kettles"}},{{"name":"Mugs"}}]}})",
                                      request.at.time_since_epoch().count())
                        : fmt::format(R"({{"price":{}}})", price),
            .type = "application/json"};
  });
  Postgres postgres(Postgres::Schema::none);
  restore_schema_3(postgres.connection());
  const Daemon daemon(
      {origin.url(), postgres.url(), {"probe.interval=300ms", "probe.rate_per_second=500"}, R"(
    [[probe.rules]]
    name = "ruled"
    path = '^/ruled/(\d+)$'
    url = "http://127.0.0.85:8585/api/ruled/$1"
    fields = { price = "/price" })"});

  daemon.await_metric(kPasses, 4);
  for (const auto& [path, etag] : kEtags) {
    INFO(path);
    const Fetched page = daemon.page(origin.url(path));
    CHECK((page.header("etag") == "W/\"" + etag + "\"" && page.has("Kettles,Mugs: " + path + " costs 10")));
    CHECK(page.header("x-prerenderd-cache") == (path == "/p/3" || path == "/p/4" ? "stale" : "hit"));
    CHECK(daemon.target(origin.url(path))["verified"] == true);
  }
  daemon.post("/v1/resume");
  daemon.await_metric(kStored, 2);
  CHECK(daemon.await_settled() == 2);
  CHECK(daemon.page(origin.url("/p/4")).has("costs 11"));

  ruled_price = 12;
  CHECK(eventually([&] { return daemon.page(origin.url("/ruled/5")).has("costs 12"); }));

  // The facts that guard an old snapshot are read from its body.
  origin.set("/p/1", {.body = "<p>" + std::string(40, 'x')});
  daemon.post("/v1/refresh", {{"urls", {origin.url("/p/1")}}});
  daemon.await_metric(kHeld, 1);
}

}  // namespace
