// How long a page of `prerenderd pages` takes among many targets, and what recording crawls costs a hit.
//   bench_owner [TARGETS]
#include <fmt/format.h>

#include "scheduler/base/pattern.h"
#include "scheduler/base/time.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"

namespace {

using namespace prerenderd;
using namespace prerenderd::test;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Most pages are current and flawless, and one in 100,000 is in each other state. Rare matches cost the most.
void time_pages(long targets) {
  const Origin origin;
  Postgres postgres;
  postgres.connection().query(R"(
    INSERT INTO targets (id, url, due_at, listed, interval_s, verified, rendered_at, generation, failed_at)
    SELECT hashint8extended(n, 0), $2::text || n, now() + interval '1 day', true, 86400, n % 100000 <> 1,
           CASE WHEN n % 100000 <> 2 THEN now() END, (n % 100000 = 3)::int, CASE WHEN n % 100000 = 4 THEN now() END
    FROM generate_series(1, $1::bigint) n)",
                              {targets, origin.url("/p/")});
  postgres.connection().query(R"(
    INSERT INTO audits (target_id, title_key, flaws, twin, title, links)
    SELECT id, CASE WHEN verified THEN id ELSE 0 END, generation, NOT verified, url, '{}' FROM targets)");
  postgres.connection().query("VACUUM ANALYZE");
  const Daemon daemon({origin.url(), postgres.url(), {"roles=serve"}});
  daemon.status();
  for (const char* filter :
       {"", "state=current", "state=outdated", "state=unverified", "state=failing", "state=held",
        "state=unrendered", "prefix=/p/1", "prefix=/p/99999", "finding=missing_title",
        "finding=duplicate_title", "finding=broken_link", "because=socket"}) {
    std::vector<double> times;
    std::size_t found = 0;
    for (int run = 0; run < 5; ++run) {
      const Instant began = std::chrono::steady_clock::now();
      found = daemon.get(fmt::format("/v1/pages?{}", filter))["pages"].size();
      times.push_back(Seconds(std::chrono::steady_clock::now() - began) / 1ms);
    }
    fmt::print("{:24} {:3} pages of {} in {:.0f} ms (target 200)\n", filter, found, targets, median(times));
  }
}

// Only a crawler's requests are recorded, so a browser's show what a hit costs without that.
void time_hits() {
  const Origin origin;
  const Postgres postgres;
  const Daemon daemon({origin.url(), postgres.url(), {"render.engine=none", "probe.interval=0s"}});
  daemon.store(origin.url("/a"), "<h1>Kettle</h1>");
  const auto rate = [&](const std::string& agent) {
    const Program wrk({"wrk", "-t1", "-c32", "-d1s", "-H", "User-Agent: " + agent, "-H",
                       "Accept-Encoding: gzip", daemon.serve_url() + "/" + origin.url("/a")});
    wrk.wait();
    return std::stod(Pattern(R"(Requests/sec:\s+(\S+))").captures(wrk.out()).value().at(1));
  };
  std::vector<double> ratios(15);
  for (double& ratio : ratios) ratio = rate("Googlebot/2.1") / rate("Firefox/140.0");
  fmt::print("recorded hits run at {:.3f} of others (target 0.95), from {:.2f} to {:.2f}\n", median(ratios),
             std::ranges::min(ratios), std::ranges::max(ratios));
}

}  // namespace

int main(int argc, char** argv) try {
  if (const long targets = argc > 1 ? std::stol(argv[1]) : 1'000'000; targets > 0) time_pages(targets);
  time_hits();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
