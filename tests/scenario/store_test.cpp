#include <fmt/format.h>

#include <future>
#include <random>

#include "support/command.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"
#include "support/proxy.h"
#include "support/s3_server.h"
#include "support/series.h"
#include "support/wait.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

constexpr const char* kPuts = R"(store_requests_total{method="PUT",outcome="done"})";

const S3Server& server() {
  static const S3Server one;
  return one;
}

std::string html_of(const std::string& name) {
  return fmt::format("<title>{0}</title><h1>{0}</h1>{1}", name, std::string(400, 'x'));
}

struct Stored {
  std::string config(const std::string& store) const {
    return fmt::format("[snapshots]\nstore = '{}'\n{}", store, server().settings());
  }
  void restart() {
    daemon.stop();
    daemon.start();
  }
  std::string cache(const std::string& path) const {
    return daemon.page(origin.url(path)).header("x-prerenderd-cache");
  }
  std::int64_t bytes_in_rows() { return postgres.number("SELECT sum(length(body)) FROM snapshots"); }

  Origin origin;
  Postgres postgres;
  std::string folder = "pages/" + postgres.name();
  Daemon daemon{{origin.url(),
                 postgres.url(),
                 {"render.engine=none", "sitemap.follow_links=never", "serve.on_miss=origin"},
                 config("s3://" + folder)}};
};

TEST_CASE_METHOD(Stored, "bodies go to the store, once for each content, and are read back", "[s3]") {
  // It does not compress, so that it is large on the wire too.
  std::string large = html_of("Large");
  std::mt19937 random(7);
  while (large.size() < 3'000'000) large += fmt::format("<i class={:x}></i>", random());
  daemon.store(origin.url("/a"), html_of("Same"));
  daemon.store(origin.url("/b"), html_of("Same"));
  daemon.store(origin.url("/large"), large);
  daemon.store(origin.url("/moved"), "", 301, {{"location", "/a"}});
  CHECK(bytes_in_rows() == 0);
  CHECK(server().objects(folder).size() == 2);
  CHECK(postgres.number("SELECT count(*) FROM loose_objects") == 0);

  restart();
  CHECK(daemon.page(origin.url("/a")).body == html_of("Same"));
  CHECK((daemon.page(origin.url("/large")).body == large));
  CHECK(daemon.page(origin.url("/moved")).status == 301);
  CHECK(daemon.get("/v1/snapshots?url=" + origin.url("/b"))["html"] == html_of("Same"));
  CHECK(daemon.get("/v1/pages?finding=duplicate_title")["pages"].size() == 2);

  daemon.store(origin.url("/a"), html_of("Same"));
  CHECK(daemon.metric(kPuts) == 0);
}

TEST_CASE_METHOD(Stored, "an object is deleted once nothing has referred to it for a safe time", "[s3]") {
  for (const char* path : {"/a", "/b"}) daemon.store(origin.url(path), html_of("Shared"));
  const auto shared = server().objects(folder);
  daemon.store(origin.url("/c"), html_of("Removed"));
  daemon.store(origin.url("/a"), html_of("Shared") + "old");
  daemon.store(origin.url("/a"), html_of("Shared") + "recent");
  daemon.post("/v1/removals", {{"url", origin.url("/c")}});
  postgres.connection().query("UPDATE loose_objects SET since = since - interval '7 days'");
  daemon.store(origin.url("/a"), html_of("Shared") + "present");
  REQUIRE(server().objects(folder).size() == 5);

  restart();
  CHECK(eventually([&] { return postgres.number("SELECT count(*) FROM loose_objects") == 1; }));
  CHECK(server().objects(folder).size() == 3);
  CHECK(server().objects(folder).contains(*shared.begin()));
  CHECK(daemon.page(origin.url("/a")).has("present"));

  // A deletion that is on its way could overtake a write, so that body stays in its row for now.
  postgres.connection().query("UPDATE loose_objects SET deleting_until = now() + interval '1 minute'");
  daemon.store(origin.url("/a"), html_of("Shared") + "recent");
  CHECK(bytes_in_rows() > 0);
  CHECK(daemon.page(origin.url("/a")).has("recent"));
}

TEST_CASE_METHOD(Stored, "a store that is down loses nothing", "[s3]") {
  origin.otherwise([](const Origin::Request&) { return Origin::Reply{.body = "the shell"}; });
  for (const char* path : {"/warm", "/cold"}) daemon.store(origin.url(path), html_of(path));
  REQUIRE(cache("/warm") == "hit");
  daemon.post("/v1/refresh", {{"urls", {origin.url("/new")}}});
  const json job = daemon.await_jobs(1)[0];

  server().freeze();
  auto result = std::async(std::launch::async, [&] { return daemon.complete(job, html_of("New")); });
  CHECK(cache("/warm") == "hit");
  CHECK(daemon.page(origin.url("/cold")).body == "the shell");
  CHECK(daemon.call("GET", "/v1/snapshots?url=" + origin.url("/cold")).status == 503);
  CHECK(postgres.number("SELECT count(*) FROM snapshots") == 2);
  CHECK(daemon.metric(R"(store_requests_total{method="GET",outcome="failed"})") >= 2);
  server().thaw();

  CHECK(result.get()["accepted"] == 1);
  CHECK(eventually([&] { return cache("/cold") == "hit" && cache("/new") == "hit"; }));
}

TEST_CASE_METHOD(Stored, "a page whose object is missing is rendered again, and written again", "[s3]") {
  daemon.store(origin.url("/a"), html_of("A"));
  server().erase(folder, *server().objects(folder).begin());
  CHECK(cache("/a") == "origin");
  daemon.complete(daemon.await_jobs(1)[0], html_of("A"));
  CHECK(daemon.page(origin.url("/a")).body == html_of("A"));
  CHECK(server().objects(folder).size() == 1);
}

TEST_CASE_METHOD(Stored, "bodies move in the background, whichever way the setting changes", "[s3]") {
  constexpr int kPages = 70;
  daemon.options().settings.emplace_back("serve.memory=0B");
  daemon.options().config = config("postgresql");
  restart();
  json urls;
  for (int page = 0; page < kPages; ++page) urls.push_back(origin.url(fmt::format("/{}", page)));
  daemon.post("/v1/refresh", {{"urls", urls}});
  for (const json& job : daemon.await_jobs(kPages)) daemon.complete(job, html_of(job["url"]));
  const auto served = [&] {
    std::string all;
    for (const std::string url : urls) {
      const Fetched page = daemon.page(url);
      all +=
          page.header("x-prerenderd-cache") + page.header("etag") + page.header("last-modified") + page.body;
    }
    return all;
  };
  const std::string before = served();
  // As version 0.1.0 left them, with facts that only the body can tell.
  const std::int64_t titles = postgres.number("SELECT bit_xor(title) + sum(marks) FROM snapshots");
  postgres.connection().query("UPDATE snapshots SET marks = NULL, title = 0");

  int moved = 0;
  for (const std::string& store :
       {"s3://" + folder, "s3://other/" + postgres.name(), std::string("postgresql")}) {
    INFO(store);
    daemon.reload(config(store));
    moved += kPages;
    REQUIRE(eventually([&] {
      const bool done = daemon.metric("bodies_moved_total") == moved;
      REQUIRE((served() == before));
      return done;
    }));
    CHECK((bytes_in_rows() > 0) == (store == "postgresql"));
  }
  CHECK(postgres.number("SELECT bit_xor(title) + sum(marks) FROM snapshots") == titles);
  CHECK(postgres.number("SELECT count(*) FROM loose_objects") == 2L * kPages);
  CHECK(eventually([&] { return mentions(daemon.log(), "all bodies are in PostgreSQL"); }));

  // This database may be a copy of one that still has its bodies there.
  postgres.connection().query("UPDATE loose_objects SET since = since - interval '7 days'");
  restart();
  CHECK(eventually([&] { return postgres.number("SELECT count(*) FROM loose_objects") == 0; }));
  CHECK(server().objects(folder).size() == kPages);
}

TEST_CASE_METHOD(Stored, "a node that starts after a move has ended says that all bodies are in place",
                 "[s3]") {
  daemon.store(origin.url("/a"), html_of("A"));
  restart();
  CHECK(eventually([&] { return mentions(daemon.log(), "all bodies are in s3://" + folder); }));
}

TEST_CASE_METHOD(Stored, "a page whose former store is gone for good is rendered again", "[s3]") {
  daemon.store(origin.url("/a"), html_of("A"));
  daemon.options().config = "";
  restart();
  CHECK(cache("/a") == "origin");
  daemon.complete(daemon.await_jobs(1)[0], html_of("A"));
  CHECK(daemon.page(origin.url("/a")).body == html_of("A"));
  CHECK(bytes_in_rows() > 0);
}

TEST_CASE_METHOD(Stored, "doctor tries the store, and says what has yet to move", "[s3]") {
  const Scratch scratch;
  const auto doctor = [&](const std::string& toml) {
    const Ran ran = run({"doctor", origin.url(), "--json", "--config", scratch.write("p.toml", toml), "--set",
                         "render.engine=none", "--set", "state_dir=" + scratch.path().string(), "--set",
                         "database.url=" + postgres.url(), "--admin", daemon.admin_url()});
    CHECK_FALSE(mentions(ran.text, "se/cr"));
    return ran;
  };
  CHECK(doctor(config("s3://" + folder)).says("takes, gives and deletes objects"));
  CHECK(server().objects(folder).empty());
  CHECK(doctor(replaced(config("s3://" + folder), "+et", "+at")).says("SignatureDoesNotMatch"));
  daemon.store(origin.url("/a"), html_of("A"));
  CHECK(doctor(config("postgresql")).says("1 bodies have yet to move to PostgreSQL"));
}

}  // namespace
