// A pass's time with and without change, and its speed beside wrk on the same nginx.
//   bench_sweep [TARGETS]
#include <fmt/format.h>

#include <thread>

#include "scheduler/base/pattern.h"
#include "scheduler/base/time.h"
#include "support/nginx.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/wait.h"
#include "support/wire.h"

namespace {

using namespace prerenderd;
using namespace prerenderd::test;

double next_pass_seconds(const Daemon& daemon, double passes) {
  if (!eventually([&] { return std::this_thread::sleep_for(200ms), daemon.metric(kPasses) >= passes; },
                  30min)) {
    throw std::runtime_error("the pass did not end\n" + daemon.log());
  }
  return daemon.metric("probe_last_pass_seconds");
}

void compare_changed_with_unchanged() {
  constexpr int kProducts = 2000;
  Shop shop(kProducts);
  const Postgres postgres;
  const Daemon daemon({shop.origin().url(),
                       postgres.url(),
                       {"render.engine=none", "render.warm_rate=100000", "probe.interval=8s",
                        "probe.rate_per_second=500", "probe.trigger.rate_per_second=300"},
                       shop.rule()});
  const std::jthread renderer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) shop.render_due(daemon);
  });
  daemon.await_metric(kStored, kProducts);
  const double passes = daemon.metric(kPasses);
  const double unchanged = next_pass_seconds(daemon, passes + 2);
  for (int product = 1; product <= kProducts * 8 / 10; ++product) shop.set(product, "price", 20);
  const double changed = next_pass_seconds(daemon, passes + 3);
  fmt::print(
      "pass over {} sources: {:.2f} s with none changed, {:.2f} s with {} changed and {} rendered meanwhile: "
      "{:.3f} times (target 1.05)\n",
      kProducts, unchanged, changed, daemon.metric(kChanged), daemon.metric(kStored) - kProducts,
      changed / unchanged);
}

void compare_with_wrk(long targets) {
  const Scratch scratch;
  const int port = free_port();
  const std::string origin = fmt::format("http://127.0.0.1:{}", port);
  const Nginx nginx(scratch.path(), port,
                    fmt::format(R"(access_log off; keepalive_requests 1000000; server {{
    listen 127.0.0.1:{}; default_type application/json; return 200 '{{"name": "Kettle", "price": 10, "stock": 9}}'; }})",
                                port));
  const Program wrk({"wrk", "-t1", "-c32", "-d5s", origin + "/api/1"});
  wrk.wait();
  const double peer = std::stod(Pattern(R"(Requests/sec:\s+(\S+))").captures(wrk.out()).value().at(1));

  Postgres postgres;
  postgres.connection().query(R"(
    INSERT INTO targets (id, url, due_at, listed)
    SELECT hashint8extended(n, 0), $2::text || n, now() + interval '1 day', true FROM generate_series(1, $1::bigint) n)",
                              {targets, origin + "/p/"});
  postgres.connection().query("ANALYZE targets");
  const Daemon daemon({origin,
                       postgres.url(),
                       {"roles=probe", "probe.interval=1s", "probe.order=sweep", "probe.rate_per_second=1e9",
                        "probe.concurrency=32"},
                       fmt::format("[[probe.rules]]\nname = 'p'\npath = '^/p/(\\d+)'\nurl = "
                                   "'{}/api/$1'\nfields = {{ price = '/price' }}",
                                   origin)});
  for (const int pass : {1, 2}) {
    const double rate = static_cast<double>(targets) / next_pass_seconds(daemon, pass);
    fmt::print("{} pass over {} sources: {:.0f} probes/s (aim 5000), {:.2f} of wrk's {:.0f} (or aim 0.2)\n",
               pass == 1 ? "seeding" : "routine", targets, rate, rate / peer, peer);
  }
  fmt::print("peak memory {:.0f} MiB (target 200); {} probes failed\n", peak_mebibytes(daemon.id()),
             daemon.metric(kProbesFailed));
}

}  // namespace

int main(int argc, char** argv) try {
  compare_changed_with_unchanged();
  compare_with_wrk(argc > 1 ? std::stol(argv[1]) : 1'000'000);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
