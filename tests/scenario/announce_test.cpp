#include <fmt/format.h>

#include <atomic>
#include <set>

#include "daemon/announce/signature.h"
#include "support/catch.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/wait.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

const std::string kKey = "0123456789abcdef";
const std::string kSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

// IndexNow and a webhook, on loopback.
struct Receivers {
  Receivers() {
    mock.otherwise([this](const Origin::Request&) {
      return Origin::Reply{.status = status, .headers = {{"retry-after", "3"}}};
    });
  }
  std::vector<std::string> settings(std::vector<std::string> more) const {
    more.insert(more.end(), {"site.indexnow_key=" + kKey, "notify.indexnow_url=" + mock.url("/indexnow"),
                             "notify.webhook_url=" + mock.url("/hook"), "notify.webhook_secret=" + kSecret,
                             "notify.interval=200ms"});
    return more;
  }
  std::multiset<std::string> indexnow_urls() const {
    std::multiset<std::string> urls;
    for (const Origin::Request& call : mock.requests("/indexnow")) {
      const json body = json::parse(call.body);
      for (const json& url : body["urlList"]) urls.insert(url.get<std::string>());
    }
    return urls;
  }
  bool all_sent() {
    return postgres.number("SELECT count(*) FROM feed WHERE indexnow_at IS NULL OR webhook_at IS NULL") == 0;
  }

  std::atomic<int> status = 200;
  Origin mock;
  Postgres postgres;
};

// Two pages in their first fill, which the test renders itself.
struct Announcing : Receivers {
  Announcing() : daemon(options()) {
    for (const json& job : daemon.await_jobs(2)) daemon.complete(job, "<script src=/a.1.js></script>Ten");
    REQUIRE(eventually([&] { return daemon.get("/v1/status")["walk"]["outcome"] == "complete"; }));
  }
  DaemonOptions options() {
    origin.list({"/a", "/b"});
    return {origin.url(), postgres.url(),
            settings({"render.engine=none", "render.warm_rate=100", "probe.interval=0s"})};
  }

  Origin origin;
  Daemon daemon;
};

}  // namespace

TEST_CASE("a webhook is signed as in the example of Standard Webhooks", "[announce]") {
  CHECK(sign_webhook(kSecret, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", R"({"test": 2432232314})") ==
        "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
  CHECK(sign_webhook("whsec_YWJjZA==", "a", "1", "b") == sign_webhook("abcd", "a", "1", "b"));
}

TEST_CASE_METHOD(Receivers, "a price edit in the example shop is announced once, and has a whole timeline",
                 "[announce]") {
  const std::string folder = PRERENDERD_SOURCE_DIR "/deploy/example-shop/";
  const Scratch scratch;
  auto products = json::parse(read_file(folder + "products.json"));
  const Program shop({"node", folder + "server.mjs", "--port", "0", "--products",
                      scratch.write("products.json", products.dump())});
  REQUIRE(eventually([&] { return shop.out().ends_with('\n'); }));
  const std::string site = shop.out().substr(0, shop.out().size() - 1);
  const Daemon daemon(
      {site, postgres.url(), settings({"probe.interval=300ms", "probe.rate_per_second=200"})});
  daemon.await_metric(kStored, 7);
  daemon.await_settled();

  products["1"]["price"] = 51;
  scratch.write("products.json", products.dump());
  daemon.await_metric(kStored, 9);
  daemon.await_settled();
  REQUIRE(eventually([&] { return all_sent(); }));
  CHECK(indexnow_urls() == std::multiset{site + "/", site + "/p/1"});
  const json call = json::parse(mock.requests("/indexnow").at(0).body);
  CHECK("http://" + call["host"].get<std::string>() == site);
  CHECK(call["key"] == kKey);

  CHECK(daemon.page(site + "/p/1").has("51.00"));
  daemon.await_metric("change_to_fetch_seconds_count", 1);
  const json timeline = daemon.target(site + "/p/1")["timeline"];
  std::string steps;
  for (const json& step : timeline) steps += step["step"].get<std::string>() + " ";
  CHECK(steps == "changed rendered announced announced fetched ");
}

TEST_CASE_METHOD(Announcing, "only real changes are announced, and a URL once in five minutes",
                 "[announce]") {
  daemon.store(origin.url("/a"), "<script src=/a.2.js></script>Ten");
  daemon.store(origin.url("/b"), "Eleven");
  REQUIRE(eventually([&] { return all_sent(); }));
  daemon.store(origin.url("/b"), "Twelve");
  daemon.store(origin.url("/b"), "Thirteen");
  origin.list({"/a", "/b", "/c"});
  daemon.post("/v1/sitemaps/walk");
  daemon.complete(daemon.await_jobs(1)[0], "New");
  REQUIRE(eventually([&] { return indexnow_urls().contains(origin.url("/c")); }));
  CHECK(indexnow_urls() == std::multiset{origin.url("/b"), origin.url("/c")});
  postgres.connection().query("UPDATE feed SET indexnow_at = indexnow_at - interval '5 minutes'");
  REQUIRE(eventually([&] { return all_sent(); }));
  CHECK(indexnow_urls().count(origin.url("/b")) == 2);

  json hooked = json::array();
  for (const Origin::Request& call : mock.requests("/hook")) {
    CHECK(http::header(call.headers, "webhook-signature") ==
          sign_webhook(kSecret, http::header(call.headers, "webhook-id"),
                       http::header(call.headers, "webhook-timestamp"), call.body));
    const json message = json::parse(call.body);
    for (const json& event : message["data"]["events"]) {
      CHECK(event["type"] == message["type"]);
      hooked.push_back(event);
    }
  }
  const json first = daemon.get("/v1/events?limit=2");
  const json later = daemon.get("/v1/events?after=" + first["next"].get<std::string>());
  json polled = first["events"];
  polled.insert(polled.end(), later["events"].begin(), later["events"].end());
  CHECK(polled == hooked);
  CHECK(hooked.size() == 4);
  CHECK(daemon.get("/v1/events?after=" + later["next"].get<std::string>())["events"].empty());
}

TEST_CASE_METHOD(Receivers,
                 "the webhook hears of an incident, of the pages that it took, and of their return",
                 "[announce]") {
  Origin origin;
  origin.list({"/1", "/2", "/3", "/4", "/5", "/6"});
  const Daemon daemon({origin.url(), postgres.url(),
                       settings({"render.engine=none", "render.warm_rate=100", "probe.interval=0s"})});
  for (const json& job : daemon.await_jobs(6)) daemon.complete(job, "Kettle");
  const auto hears = [&](const std::string& type, int status) {
    return eventually([&] {
      for (const json& job : daemon.lease(100, 200)) daemon.complete(job, "Kettle", status);
      return std::ranges::any_of(mock.requests("/hook"), [&](const Origin::Request& call) {
        return json::parse(call.body)["type"] == type;
      });
    });
  };
  daemon.post("/v1/invalidations", {{"prefix", "/"}});
  REQUIRE(hears("incident.began", 404));
  CHECK(mock.requests("/hook").size() == 1);
  daemon.post("/v1/accept", {{"prefix", "/"}});
  CHECK(hears("incident.ended", 404));
  CHECK(hears("page.gone", 404));
  postgres.connection().query("DELETE FROM feed");
  daemon.post("/v1/invalidations", {{"prefix", "/"}});
  CHECK(hears("page.added", 200));
}

TEST_CASE_METHOD(Announcing, "an announcement outlasts refusals and a killed node", "[announce]") {
  status = 429;
  daemon.store(origin.url("/a"), "Eleven");
  REQUIRE(eventually([&] { return daemon.get("/v1/status")["failing_channels"].size() == 2; }));
  daemon.store(origin.url("/b"), "Eleven");
  daemon.kill();
  status = 202;
  daemon.start();
  REQUIRE(eventually([&] { return all_sent(); }));
  for (const char* path : {"/indexnow", "/hook"})
    CHECK(mock.requests(path).at(1).at - mock.requests(path)[0].at >= 3s);
  const auto hooks = mock.requests("/hook");
  CHECK(http::header(hooks[0].headers, "webhook-id") == http::header(hooks[1].headers, "webhook-id"));
  CHECK(indexnow_urls().contains(origin.url("/b")));
  CHECK(daemon.get("/v1/status")["failing_channels"].empty());
}

TEST_CASE_METHOD(Announcing, "what is refused for good, or expires unsent, is counted", "[announce]") {
  status = 422;
  daemon.post("/v1/removals", {{"url", origin.url("/a")}});
  daemon.await_metric(R"(announcements_total{channel="indexnow",outcome="refused"})", 1);
  postgres.connection().query("UPDATE feed SET at = at - interval '8 days'");
  daemon.await_metric(R"(announcements_total{channel="webhook",outcome="expired"})", 1);
  CHECK(daemon.metric(R"(announcements_total{channel="indexnow",outcome="expired"})") == 0);
  CHECK(indexnow_urls() == std::multiset{origin.url("/a")});
  CHECK(daemon.get("/v1/events")["events"].empty());
}
