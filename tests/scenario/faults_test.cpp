#include <fmt/format.h>

#include <csignal>
#include <fstream>
#include <list>
#include <random>

#include "daemon/host/private_cluster.h"
#include "scheduler/base/pattern.h"
#include "storage/postgres/migrate.h"
#include "support/catch.h"
#include "support/s3_server.h"
#include "support/shop.h"
#include "support/wait.h"

using namespace prerenderd;
using namespace prerenderd::test;

namespace {

constexpr int kProducts = 12;

// Records every accepted result, so that one lease completed twice would show.
constexpr const char* kAudit = R"(
  CREATE TABLE completions (lease bigint);
  CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO completions VALUES (OLD.lease); RETURN NULL; END';
  CREATE TRIGGER audit AFTER UPDATE ON targets FOR EACH ROW
    WHEN (NEW.rendered_at IS DISTINCT FROM OLD.rendered_at) EXECUTE FUNCTION audit())";

// A server and its streaming standby, behind one connection string.
class Replicated {
 public:
  Replicated() {
    first_.start();
    storage::Connection db(first_.url());
    storage::migrate(db);
    db.script(kAudit);
    first_.stop();
    const auto data = folders_[1].path() / "postgres/data";
    std::filesystem::remove_all(data);
    REQUIRE(Program({"cp", "-a", folders_[0].path() / "postgres/data", data}).wait() == 0);
    std::ofstream(data / "standby.signal").close();
    std::ofstream(data / "postgresql.conf", std::ios::app)
        << fmt::format("primary_conninfo = 'host={} user=prerenderd'\n", host_of(first_));
    first_.start();
    second_.start();
  }

  std::string url() const {
    return fmt::format("{} host='{},{}'", first_.url(), host_of(first_), host_of(second_));
  }
  std::int64_t number(const std::string& sql) const {
    return storage::Connection(url()).query(sql)[0].integer(0);
  }

  void crash() {
    // The server then drops every connection and recovers from its log.
    storage::Connection db(url());
    kill(db.query("SELECT pg_backend_pid()")[0].as<pid_t>(0), SIGKILL);
    writer_->stop();
    writer_->start();
  }

  // A server that is stopped first sends all that it has.
  void stop_writer() {
    REQUIRE(eventually(
        [&] { return number("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'") == 1; }));
    first_.stop();
  }
  void promote() {
    REQUIRE(storage::Connection(second_.url() + " target_session_attrs=any")
                .query("SELECT pg_promote()")[0]
                .boolean(0));
    writer_ = &second_;
  }

 private:
  static std::string host_of(const PrivateCluster& cluster) {
    return Pattern("host='([^']+)'").captures(cluster.url()).value().at(1);
  }

  std::array<Scratch, 2> folders_;
  PrivateCluster first_{folders_[0].path(), ""};
  PrivateCluster second_{folders_[1].path(), ""};
  PrivateCluster* writer_ = &first_;
};

struct ThreeNodes {
  ThreeNodes() {
    std::string config = shop.rule();
    if (S3Server::installed()) config += "\n[snapshots]\nstore = 's3://pages'\n" + store.emplace().settings();
    for (int i = 0; i < 3; ++i) {
      nodes.emplace_back(DaemonOptions{
          shop.origin().url(),
          database.url(),
          {"probe.interval=500ms", "probe.rate_per_second=200", "probe.trigger.rate_per_second=50",
           "render.warm_rate=50", "render.lease=3s", "render.concurrency=1", "poll.idle=500ms"},
          config});
    }
  }

  void refresh(const Daemon& node, int product) const {
    REQUIRE(eventually(
        [&] { return node.call("POST", "/v1/refresh", {{"urls", {shop.page(product)}}}).status == 202; }));
  }
  bool some_node(const std::function<bool(const Daemon&)>& test) const {
    return eventually([&] { return std::ranges::any_of(nodes, test); }, 120s);
  }

  // Read through the admin API, since a crawler's request would itself bring a render.
  void await_all_current() const {
    for (int product = 1; product <= kProducts; ++product) {
      const std::string query = "?url=" + shop.page(product);
      const bool current = eventually(
          [&] { return nodes.front().call("GET", "/v1/snapshots" + query).has(shop.text(product)); }, 180s);
      INFO(nodes.front().call("GET", "/v1/targets" + query).body);
      REQUIRE(current);
    }
  }

  void kill_browsers() const {
    for (const Daemon& each : nodes) {
      for (const pid_t process : processes_naming(each.state_dir() + "/browser")) kill(process, SIGKILL);
    }
  }

  void fail_origin() {
    shop.fail_with(500);
    const std::size_t requests = shop.origin().requests().size();
    REQUIRE(eventually([&] { return shop.origin().requests().size() > requests + kProducts; }));
    shop.fail_with(0);
  }

  void have_incident(const Daemon& node) {
    await_all_current();
    shop.fail_with(404);
    for (int product = 1; product <= kProducts; ++product) refresh(node, product);
    REQUIRE(eventually([&] { return database.number("SELECT count(*) FROM incidents") > 0; }, 120s));
    CHECK(database.number("SELECT count(*) FROM snapshots WHERE status = 200") == kProducts);
    shop.fail_with(0);
  }

  void fail_over() {
    database.stop_writer();
    REQUIRE(some_node([](const Daemon& node) { return node.call("GET", "/readyz").status == 503; }));
    database.promote();
  }

  void freeze_store(const Daemon& node) {
    if (!store) return;
    store->freeze();
    for (int product = 1; product <= kProducts; ++product) {
      shop.set(product, "price", 2000 + product);
      refresh(node, product);
    }
    REQUIRE(some_node([](const Daemon& one) {
      return one.metric(R"(store_requests_total{method="PUT",outcome="failed"})") > 0;
    }));
    store->thaw();
  }

  Shop shop{kProducts};
  Replicated database;
  std::optional<S3Server> store;
  std::list<Daemon> nodes;
};

TEST_CASE_METHOD(ThreeNodes, "three nodes end with every page current, whatever fails meanwhile",
                 "[faults]") {
  std::mt19937 random(20261);
  const auto any_product = [&] { return static_cast<int>(random() % kProducts) + 1; };
  using Fault = std::function<void(Daemon&)>;
  const Fault node = [](Daemon& victim) {
    victim.kill();
    victim.start();
  };
  const Fault browser = [&](Daemon&) { kill_browsers(); };
  std::vector<Fault> faults{node,
                            node,
                            browser,
                            browser,
                            [&](Daemon&) { database.crash(); },
                            [&](Daemon&) { fail_origin(); },
                            [&](Daemon&) { fail_over(); },
                            [&](Daemon& victim) { have_incident(victim); },
                            [&](Daemon& victim) { freeze_store(victim); }};
  std::ranges::shuffle(faults, random);
  for (const Fault& fault : faults) {
    Daemon& victim = *std::next(nodes.begin(), static_cast<int>(random() % nodes.size()));
    for (int i = 0; i < 3; ++i) shop.set(any_product(), "price", random() % 1000);
    // No rule watches the stock, so only the refresh can bring this change to the page.
    const int refreshed = any_product();
    shop.set(refreshed, "stock", shop.text(refreshed).ends_with("sold out") ? 9 : 0);
    const std::size_t loads = shop.origin().requests("/p/").size();
    refresh(victim, refreshed);
    REQUIRE(eventually([&] { return shop.origin().requests("/p/").size() > loads; }));
    fault(victim);
  }

  await_all_current();
  for (int product = 1; product <= kProducts; ++product) {
    for (const Daemon& each : nodes)
      CHECK(eventually([&] { return each.page(shop.page(product)).has(shop.text(product)); }));
  }
  CHECK(eventually(
      [&] { return database.number("SELECT count(*) FROM incidents WHERE ended_at IS NULL") == 0; }, 120s));
  CHECK(database.number("SELECT count(*) FROM feed WHERE type = 'page.gone'") == 0);
  CHECK(database.number("SELECT count(*) FROM completions") >= kProducts);
  CHECK(database.number("SELECT count(*) - count(DISTINCT lease) FROM completions") == 0);
  for (Daemon& each : nodes) {
    CHECK(each.stop() == 0);
    CHECK(processes_naming(each.state_dir()).empty());
  }
}

}  // namespace
