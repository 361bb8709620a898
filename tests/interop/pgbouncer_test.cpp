#include <fmt/format.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "scheduler/base/pattern.h"
#include "support/catch.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/text.h"
#include "support/wait.h"
#include "support/wire.h"

using namespace prerenderd;
using namespace prerenderd::test;

TEST_CASE("behind PgBouncer in transaction mode all works but notifications, with one warning",
          "[pgbouncer]") {
  Postgres postgres(Postgres::Schema::none);
  const std::string sockets = Pattern("host='([^']+)'").captures(postgres.url()).value().at(1);
  const int port = free_port();
  const Scratch scratch;
  std::vector<std::string> command{
      "pgbouncer",
      scratch.write("pgbouncer.ini",
                    fmt::format("[databases]\npooled = host={} dbname={} "
                                "user=prerenderd\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n"
                                "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n",
                                sockets, postgres.name(), port))};
  if (geteuid() == 0) {
    const Program owner({"stat", "--printf=%U", sockets});
    REQUIRE(owner.wait() == 0);
    command.push_back("--user=" + owner.out());
  }
  const Program pgbouncer(command);
  REQUIRE(eventually([&] { return accepts_connections(port); }));

  // There is one server connection so far, which the two clients use in turn.
  const std::string pooled = fmt::format("postgres://any@127.0.0.1:{}/pooled", port);
  storage::Connection ours(pooled);
  CHECK(ours.query("SHOW lock_timeout")[0].text(0) == "30s");
  const Program other(
      {(find_postgres_programs().value() / "psql").string(), "-XAtc", "SHOW lock_timeout", pooled});
  REQUIRE(other.wait() == 0);
  CHECK(other.out() == "0\n");

  const int stop = eventfd(1, EFD_CLOEXEC);
  storage::Connection(pooled).listen(
      "news", stop, [&] { CHECK(ours.query("SELECT pg_listening_channels()").empty()); },
      [](const std::string&) {});
  close(stop);

  Shop shop(2);
  const DaemonOptions options{
      shop.origin().url(),
      pooled,
      {"render.engine=none", "render.warm_rate=100", "probe.interval=200ms", "probe.rate_per_second=200"},
      shop.rule()};
  const Daemon first(options);
  const Daemon second(options);
  const auto served_by_second = [&] {
    shop.render_due(first);
    return second.page(shop.page(1), {{"user-agent", "Googlebot"}}).body == shop.text(1);
  };
  REQUIRE(eventually([&] { return shop.render_due(first), first.metric(kStored) == 2; }));
  first.await_metric(kSeeded, 2);
  CHECK(served_by_second());
  shop.set(1, "price", 12);
  first.await_metric(kTriggered, 1);
  CHECK(eventually(served_by_second));

  const std::string warning = "notifications do not arrive";
  REQUIRE(eventually([&] { return mentions(second.log(), warning); }));
  REQUIRE(eventually([&] { return second.metric(R"(poll_interval_seconds{role="serve"})") == 1; }));
  second.await_metric(R"(polls_total{role="serve"})", second.metric(R"(polls_total{role="serve"})") + 2);
  CHECK(second.metric(R"(poll_interval_seconds{role="serve"})") == 1);
  CHECK(times_mentioned(second.log(), warning) == 1);
}
