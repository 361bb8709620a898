// Claim and complete through the lease calls, with no-op renders.
//   bench_leases [TARGETS]
#include <fmt/format.h>

#include <atomic>
#include <thread>

#include "scheduler/base/time.h"
#include "support/daemon.h"
#include "support/postgres.h"

namespace {

using namespace prerenderd;
using namespace prerenderd::test;
using std::chrono::steady_clock;

constexpr int kWorkers = 4;

// Builds its calls as text, so that the two cores go to the daemon and the database.
void work(const Daemon& daemon, std::atomic<long>& left) {
  const http::Headers json{{"content-type", "application/json"}};
  while (left > 0) {
    const std::string jobs = fetch("POST", daemon.admin_url() + "/v1/leases", json, R"({"limit": 100})").body;
    std::string results;
    long count = 0;
    constexpr std::string_view kMark = R"("lease":")";
    for (auto at = jobs.find(kMark); at != std::string::npos; at = jobs.find(kMark, at + 1), ++count) {
      results += fmt::format(
          R"(,{{"lease":"{}","snapshots":[{{"device":"desktop","status":200,"html":"<p>x</p>"}}]}})",
          jobs.substr(at + kMark.size(), 32));
    }
    if (count == 0) return;
    const Fetched answer = fetch("POST", daemon.admin_url() + "/v1/leases/results", json,
                                 R"({"results":[)" + results.substr(1) + "]}");
    if (!answer.has(fmt::format(R"("accepted":{},)", count))) throw std::runtime_error(answer.body);
    left -= count;
  }
}

double jobs_per_second(const Daemon& daemon, long jobs) {
  std::atomic<long> left = jobs;
  const auto began = steady_clock::now();
  {
    std::vector<std::jthread> workers;
    workers.reserve(kWorkers);
    for (int i = 0; i < kWorkers; ++i) workers.emplace_back(work, std::cref(daemon), std::ref(left));
  }
  return static_cast<double>(jobs - left) / Seconds(steady_clock::now() - began).count();
}

void measure(long targets) {
  Postgres postgres;
  postgres.connection().query(R"(
    INSERT INTO targets (id, url, due_at, listed)
    SELECT hashint8extended(n, 0), 'https://shop.example/products/kettle-' || n, now() - random() * interval '1 hour', true
    FROM generate_series(1, $1::bigint) n)",
                              {targets});
  postgres.connection().query("ANALYZE targets");
  // The interval is so short that the second cycle is due when the first ends.
  const Daemon daemon({"https://shop.example", postgres.url(), {"roles=[]", "render.interval=1s"}});
  const double first = jobs_per_second(daemon, targets);
  const double churned = jobs_per_second(daemon, std::min(targets, 200'000L));

  fmt::print("first cycle       {:7.0f} jobs/s over {} targets\n", first, targets);
  fmt::print("after that churn  {:7.0f} jobs/s\n", churned);
}

}  // namespace

int main(int argc, char** argv) try {
  measure(argc > 1 ? std::stol(argv[1]) : 1'000'000);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
