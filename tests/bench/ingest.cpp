// A first ingest and an unchanged re-read, beside a bare COPY of as many rows on the same server.
//   bench_ingest [URLS]   the larger size; the smaller is a tenth of it
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "scheduler/sitemap/first_render.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"

namespace prerenderd::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kPerSitemap = 50'000;
constexpr const char* kWalks = R"(sitemap_walks_total{outcome="complete"})";

struct Figures {
  int urls = 0;
  double copy = 0;
  double first = 0;
  double again = 0;
  double peak = 0;
  double hit_p99 = 0;
};

std::string page_url(const Origin& origin, int page) {
  return origin.url(fmt::format("/products/blue-cotton-shirt-with-long-sleeves-{}", page));
}

// With no validators, so that every walk reads everything.
void publish(Origin& origin, int urls) {
  std::string index = "<sitemapindex>";
  for (int from = 0; from < urls; from += kPerSitemap) {
    std::string xml = R"(<?xml version="1.0"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">)";
    for (int page = from; page < std::min(urls, from + kPerSitemap); ++page) {
      xml += fmt::format("\n<url><loc>{}</loc><lastmod>2025-03-{:02}T10:00:00+00:00</lastmod></url>",
                         page_url(origin, page), 1 + page % 28);
    }
    const std::string path = fmt::format("/sitemap-{}.xml", from);
    origin.set(path, {.body = xml + "</urlset>", .type = "application/xml"});
    index += "<sitemap><loc>" + origin.url(path) + "</loc></sitemap>";
  }
  origin.set("/sitemap.xml", {.body = index + "</sitemapindex>", .type = "application/xml"});
}

double bare_copy(const Origin& origin, int urls) {
  Postgres postgres(Postgres::Schema::none);
  storage::Connection& db = postgres.connection();
  db.script(
      "CREATE TABLE bare (id bigint PRIMARY KEY, due_at timestamptz, url text); CREATE INDEX ON bare "
      "(due_at)");
  std::vector<std::string> rows;
  rows.reserve(urls);
  for (int page = 0; page < urls; ++page) {
    const std::string url = page_url(origin, page);
    const std::int64_t id = stable_hash(url);
    rows.push_back(fmt::format("{}\t{}\t{}", id, rfc3339(WallTime(sitemap::jitter(TargetId{id}, 24h))), url));
  }
  db.query("SET statement_timeout = 0");
  db.query("CHECKPOINT");
  const auto start = Clock::now();
  auto next = rows.begin();
  db.copy("bare", {"id", "due_at", "url"}, [&](std::string& row) {
    if (next == rows.end()) return false;
    row = *next++;
    return true;
  });
  const Seconds took = Clock::now() - start;
  db.query("DROP TABLE bare");
  return took.count();
}

// From the request to the closing log line, which is cheap to watch closely.
double timed_walk(const Daemon& daemon) {
  const std::size_t logged = daemon.log().size();
  const auto start = Clock::now();
  daemon.post("/v1/sitemaps/walk");
  while (daemon.log().find("walk complete", logged) == std::string::npos) {
    if (Clock::now() - start > 20min) throw std::runtime_error("no complete walk:\n" + daemon.log());
    std::this_thread::sleep_for(3ms);
  }
  return Seconds(Clock::now() - start).count();
}

Figures measure(int urls) {
  Origin origin;
  Figures figures{.urls = urls, .copy = bare_copy(origin, urls)};

  Postgres postgres;
  origin.list({});
  const Daemon daemon({origin.url(), postgres.url(), {"render.engine=none", "probe.rate_per_second=1000"}});
  daemon.await_metric(kWalks, 1);
  const std::string hit = origin.url("/hit");
  daemon.store(hit, "<html><body>A stored page</body></html>");
  daemon.page(hit);
  publish(origin, urls);
  postgres.connection().query("CHECKPOINT");

  std::atomic<bool> ingesting = true;
  std::vector<double> latencies;
  std::size_t misses = 0;
  std::thread crawler([&] {
    do {
      const auto start = Clock::now();
      if (daemon.page(hit).header("x-prerenderd-cache") != "hit") ++misses;
      latencies.push_back(Seconds(Clock::now() - start).count());
      std::this_thread::sleep_for(5ms);
    } while (ingesting);
  });
  figures.first = timed_walk(daemon);
  ingesting = false;
  crawler.join();
  std::ranges::sort(latencies);
  figures.hit_p99 = latencies[latencies.size() * 99 / 100];

  figures.again = timed_walk(daemon);
  figures.peak = peak_mebibytes(daemon.id());
  if (misses > 0 || daemon.metric("sitemap_created_total") != urls ||
      daemon.get("/v1/status")["walk"]["urls"] != urls) {
    throw std::runtime_error("the daemon did not do the work that was timed");
  }
  return figures;
}

void judge(std::string_view what, double value, double most) {
  fmt::print("  {:<38}{:7.2f}  (at most {}: {})\n", what, value, most, value <= most ? "met" : "MISSED");
}

void report(const Figures& run) {
  fmt::print("{} URLs: bare COPY {:.2f} s, first ingest {:.2f} s, re-read {:.2f} s, hit p99 {:.2f} ms\n",
             run.urls, run.copy, run.first, run.again, run.hit_p99 * 1000);
  judge("first ingest / COPY", run.first / run.copy, 2);
  judge("unchanged re-read / COPY", run.again / run.copy, 1);
  judge("peak memory, MiB", run.peak, 200 * std::max(1, run.urls / 1'000'000));
}

}  // namespace
}  // namespace prerenderd::test

int main(int argc, char** argv) try {
  using namespace prerenderd::test;
  const int urls = argc > 1 ? std::stoi(argv[1]) : 1'000'000;
  const Figures small = measure(urls / 10);
  report(small);
  const Figures large = measure(urls);
  report(large);
  fmt::print("Time per URL, larger / smaller\n");
  judge("first ingest", large.first / small.first * small.urls / large.urls, 1.5);
  judge("unchanged re-read", large.again / small.again * small.urls / large.urls, 1.5);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
