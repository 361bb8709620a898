// Claim and complete through the lease calls, with no-op renders, and how `targets` grows meanwhile.
//   bench_leases [TARGETS [CYCLES]]
#include "support/postgres.h"
#include "workers.h"

namespace {

using namespace prerenderd;
using namespace prerenderd::test;

void measure(long targets, long cycles) {
  Postgres postgres;
  postgres.connection().query(R"(
    INSERT INTO targets (id, url, due_at, listed)
    SELECT hashint8extended(n, 0), 'https://shop.example/products/kettle-' || n, now() - random() * interval '1 hour', true
    FROM generate_series(1, $1::bigint) n)",
                              {targets});
  postgres.connection().query("ANALYZE targets");
  // The interval is so short that each cycle is due when the one before ends.
  const Daemon daemon({"https://shop.example", postgres.url(), {"roles=[]", "render.interval=1s"}});
  for (long cycle = 1; cycle <= cycles; ++cycle) {
    const double rate = jobs_per_second(daemon, targets);
    fmt::print("cycle {:2}  {:7.0f} jobs/s over {} targets, which then take {} MB\n", cycle, rate, targets,
               postgres.number("SELECT pg_total_relation_size('targets')") / 1'000'000);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  measure(argc > 1 ? std::stol(argv[1]) : 100'000, argc > 2 ? std::stol(argv[2]) : 10);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
