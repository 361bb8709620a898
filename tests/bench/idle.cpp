// What an idle node costs, and how soon a wake-up reaches another node.
#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <thread>

#include "scheduler/base/time.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"

namespace {

using namespace prerenderd;
using namespace prerenderd::test;
using std::chrono::steady_clock;

double polls(const Daemon& daemon) {
  double sum = 0;
  for (const char* role : {"ingest", "probe", "trigger", "render", "serve"})
    sum += daemon.metric(fmt::format(R"(polls_total{{role="{}"}})", role));
  return sum;
}

void measure_idle() {
  Shop shop(5);
  Postgres postgres;
  const Daemon daemon({shop.origin().url(), postgres.url(), {}, shop.rule()});
  daemon.await_metric(kStored, 5);
  std::this_thread::sleep_for(20s);  // for every role to back off

  storage::Connection observer(shared_cluster().url());
  const auto transactions = [&] {
    return observer
        .query("SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = $1",
               {postgres.name()})[0]
        .real(0);
  };
  constexpr auto kSpan = 60s;
  const double polls_before = polls(daemon);
  const double transactions_before = transactions();
  const double cpu_before = cpu_seconds(daemon.id());
  std::this_thread::sleep_for(kSpan);
  const double cpu = cpu_seconds(daemon.id()) - cpu_before;
  fmt::print(
      "idle: {:.2f} polls/s by the roles (target 1.5); {:.2f} transactions/s in all, with heartbeats, "
      "housekeeping and "
      "autovacuum\n",
      (polls(daemon) - polls_before) / kSpan.count(), (transactions() - transactions_before) / kSpan.count());
  fmt::print("idle: {:.3f}% of a core (target 0.2%)\n", 100 * cpu / kSpan.count());
}

void measure_wake_up() {
  const Postgres postgres;
  const DaemonOptions options{"https://shop.example", postgres.url(), {"roles=[]", "poll.fast=5s"}};
  const Daemon sender(options);
  const Daemon receiver(options);
  std::vector<double> delays;
  for (int i = 0; i < 41; ++i) {
    auto leased = std::async(std::launch::async, [&] {
      if (receiver.lease(1, 10'000).empty()) throw std::runtime_error("no job came");
      return steady_clock::now();
    });
    std::this_thread::sleep_for(100ms);
    const auto began = steady_clock::now();
    sender.post("/v1/refresh", {{"urls", {fmt::format("https://shop.example/{}", i)}}});
    delays.push_back(1000 * Seconds(leased.get() - began).count());
  }
  std::ranges::sort(delays);
  fmt::print("from a refresh on one node to its lease on another: median {:.1f} ms (target 20)\n",
             delays[delays.size() / 2]);
}

}  // namespace

int main() try {
  measure_wake_up();
  measure_idle();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
