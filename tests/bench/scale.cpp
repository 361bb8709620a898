// What a large site costs: results, claims, reports, a change that all pages share, the database and memory.
// Each page has a small body and three sources: the shell, a menu that all share, and its own record.
//   bench_scale [TARGETS]
#include <algorithm>

#include "http/loop.h"
#include "scheduler/base/gzip.h"
#include "scheduler/target/snapshot.h"
#include "storage/reports.h"
#include "storage/sources.h"
#include "support/postgres.h"
#include "workers.h"

namespace {

using namespace prerenderd;
using namespace prerenderd::test;

// Nothing is probed or fetched, so nothing need listen there.
const std::string kOrigin = "http://127.0.0.1:9";
constexpr int kRuns = 3;
constexpr long kResultsInRun = 10'000;
constexpr SourceId kMenu{2};

// Indexes and keys are made after the rows, which is many times faster. Most pages are current and flawless,
// and one in 100,000 is in each other state, since rare matches cost a list the most.
void fill(storage::Connection& db, long targets) {
  db.query("SET statement_timeout = 0");
  db.query("SET maintenance_work_mem = '1GB'");
  const storage::Rows parts = db.query(R"(
    WITH t AS (SELECT unnest('{targets,snapshots,sources,baselines,audits}'::regclass[]) AS oid)
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(c.oid)),
           contype = 'p'
    FROM pg_constraint c WHERE contype IN ('p', 'f') AND (conrelid IN (TABLE t) OR confrelid IN (TABLE t))
    UNION ALL
    SELECT 'DROP INDEX ' || indexrelid::regclass, pg_get_indexdef(indexrelid), false
    FROM pg_index WHERE indrelid IN (TABLE t) AND NOT indisprimary ORDER BY 3)");
  for (const storage::Row& part : parts) db.query(part.view(0));
  db.query(R"(
    INSERT INTO targets (id, url, due_at, listed, interval_s, routine_s, verified, rendered_at, rendered_from, generation, failed_at)
    SELECT hashint8extended(n, 0), $2::text || n, now() + CASE WHEN n > $1::bigint - $3 THEN -1 ELSE 1 END * random() * interval '6 days'
             + CASE WHEN n > $1::bigint - $3 THEN interval '0' ELSE interval '1 day' END,
           true, 604800, 86400, n % 100000 <> 1, CASE WHEN n % 100000 <> 2 THEN now() END, now(), (n % 100000 = 3)::int,
           CASE WHEN n % 100000 = 4 THEN now() END
    FROM generate_series(1, $1::bigint) n)",
           {targets, kOrigin + "/products/blue-cotton-shirt-", kRuns * kResultsInRun + 1000});
  db.query(R"(
    INSERT INTO snapshots (target_id, etag, html_bytes, text_bytes, device, status, headers, body, marks, words, content_hash)
    SELECT id, id, 8, 1, 0, 200, '', $1, 0, repeat('0', 256), $2 FROM targets)",
           {storage::Bytea{gzip("<p>x</p>")}, facts_of(Device::desktop, 200, "", "<p>x</p>").content_hash});
  db.query(R"(
    INSERT INTO sources (id, origin, method, url, body, headers, fields, probed_at, read_at, ailment, lane)
    SELECT id, $1, 'GET', url, '', '', '{"/name":"\"Blue cotton shirt\"","/price":"10"}', now(), now(), NULL, 0
    FROM (SELECT id, url || '.json' AS url FROM targets UNION ALL VALUES (1, $1 || '/'), (2, $1 || '/menu')) s)",
           {kOrigin});
  db.query(R"(
    INSERT INTO baselines (source_id, target_id, version, tied) SELECT unnest(ARRAY[1, 2, id]), id, 0, true FROM targets)");
  db.query(R"(
    INSERT INTO audits (target_id, title_key, flaws, twin, title, links)
    SELECT id, CASE WHEN verified THEN id ELSE 0 END, generation, NOT verified, 'Blue cotton shirt', '{}' FROM targets)");
  for (std::size_t i = parts.size(); i-- > 0;) db.query(parts[i].view(1));
  db.query("VACUUM ANALYZE");
  db.query("CHECKPOINT");
}

void report(std::string_view what, const std::function<double()>& measure) {
  std::array<double, kRuns> runs{};
  std::ranges::generate(runs, measure);
  std::ranges::sort(runs);
  fmt::print("  {:44}{:10.1f} ({:.1f} to {:.1f})\n", what, runs[kRuns / 2], runs.front(), runs.back());
  std::fflush(stdout);
}

void report_time(const std::string& what, const std::function<void()>& work) {
  report(what + ", ms", [&] {
    const Instant began = Clock::now();
    work();
    return Seconds(Clock::now() - began) / 1ms;
  });
}

std::string sources_of(std::string_view url) {
  return fmt::format(R"(,"sources":[{{"url":"{0}","document":true,"headers":{{"content-type":"text/html"}},)"
                     R"("body":"<script src=/app.js></script>"}},{{"url":"{1}/menu","body":"Shirts"}},)"
                     R"({{"url":"{0}.json","body":"10"}}])",
                     url, kOrigin);
}

void time_shared_change(Postgres& postgres, const Daemon& daemon) {
  storage::Connection& db = postgres.connection();
  const UrlKey last = [&] {
    const auto rows = db.query(R"(
      SELECT url, id FROM targets WHERE id = (SELECT max(target_id) FROM baselines WHERE source_id = $1))",
                               {kMenu});
    return UrlKey{rows[0].text(0), rows[0].as<TargetId>(1)};
  }();
  db.query("CHECKPOINT");
  const std::string wal = "SELECT pg_current_wal_lsn() - '0/0'";
  const std::int64_t before = postgres.number(wal);
  const Instant began = Clock::now();
  storage::record_probes(db, {{kMenu, {Probe::Result::read, {Fields{{"/name", "\"Shoes\""}}}}}}, false,
                         std::chrono::days(7));
  if (storage::target_report(db, last)["outdated"] != true)
    throw std::runtime_error("the last page is current");
  const double outdated_after = Seconds(Clock::now() - began) / 1ms;
  while (storage::continue_fan_outs(db, std::chrono::days(7)).unfinished) continue;
  fmt::print(
      "  a shared change outdates the last page in {:.0f} ms, and writes {} MB of WAL for the first {} "
      "pages\n",
      outdated_after, (postgres.number(wal) - before) / 1'000'000,
      postgres.number("SELECT count(*) FROM targets WHERE backlog_rank IS NOT NULL"));
  report_time("status after that", [&] { daemon.get("/v1/status"); });
}

void measure(long targets) {
  Postgres postgres;
  storage::Connection& db = postgres.connection();
  fill(db, targets);
  fmt::print("{} targets take {} MB. Median of {} runs, and their range:\n", targets,
             postgres.number("SELECT pg_database_size(current_database())") / 1'000'000, kRuns);
  const auto count = [&] {
    db.query("DELETE FROM census");
    storage::take_census(db, 0ms);
  };
  report_time("counting, in the background", count);
  const Daemon daemon({kOrigin, postgres.url(), {"roles=serve", "probe.rate_per_second=0.01"}});
  report_time("status", [&] { daemon.get("/v1/status"); });
  for (const std::string filter :
       {"", "state=current", "state=outdated", "state=unverified", "state=failing", "state=held",
        "state=unrendered", "prefix=/products/", "prefix=/products/blue-cotton-shirt-99999",
        "finding=missing_title", "finding=duplicate_title", "finding=broken_link", "because=socket"})
    report_time("pages " + filter.substr(0, 28), [&] { daemon.get("/v1/pages?" + filter); });
  report_time("a claim of 100", [&] { daemon.lease(100); });
  report("results a second", [&] { return jobs_per_second(daemon, kResultsInRun - 300, sources_of); });
  time_shared_change(postgres, daemon);
  report_time("counting after that", count);
  fmt::print("  the daemon's peak memory is {:.0f} MiB\n", peak_mebibytes(daemon.id()));
}

}  // namespace

int main(int argc, char** argv) try {
  measure(argc > 1 ? std::stol(argv[1]) : 1'000'000);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
