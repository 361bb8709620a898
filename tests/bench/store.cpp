// Hits that memory does not hold, and the WAL that a page costs: with bodies in SeaweedFS, and in PostgreSQL.
#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "scheduler/base/pattern.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"
#include "support/s3_server.h"

namespace {

using namespace prerenderd;
using namespace prerenderd::test;

constexpr int kPages = 300;

struct Site {
  // Each page is about 15 KB after gzip.
  explicit Site(const std::string& config)
      : daemon({origin.url(),
                postgres.url(),
                {"roles=serve", "serve.memory=0B", "sitemap.follow_links=never"},
                config}) {
    std::mt19937 random(1);
    const std::string wal = "SELECT pg_current_wal_lsn() - '0/0'";
    const std::int64_t before = postgres.number(wal);
    for (int page = 0; page < kPages; ++page) {
      std::string html;
      while (html.size() < 40'000) html += fmt::format("<p>{:x}</p>", random());
      daemon.store(origin.url(fmt::format("/{}", page)), html);
    }
    wal_for_a_page = (postgres.number(wal) - before) / kPages;
  }

  double hits() const {
    const Program wrk({"wrk", "-t1", "-c16", "-d3s", "-H", "User-Agent: Googlebot", "-H",
                       "Accept-Encoding: gzip", daemon.serve_url() + "/" + origin.url("/7")});
    wrk.wait();
    if (wrk.out().find("Non-2xx") != std::string::npos) throw std::runtime_error(wrk.out());
    return std::stod(Pattern(R"(Requests/sec:\s+(\S+))").captures(wrk.out()).value().at(1));
  }

  Origin origin;
  Postgres postgres;
  Daemon daemon;
  std::int64_t wal_for_a_page = 0;
};

}  // namespace

int main() try {
  if (!S3Server::installed()) return std::puts("Skipped: SeaweedFS (weed) is not on PATH.") > 0 ? 0 : 1;
  const S3Server server;
  const Site in_rows("");
  const Site in_store("[snapshots]\nstore = 's3://pages'\n" + server.settings());
  std::array<std::array<double, 3>, 3> figures{};
  for (std::size_t run = 0; run < 3; ++run) {
    figures[0].at(run) = in_rows.hits();
    figures[1].at(run) = in_store.hits();
    figures[2].at(run) = figures[1].at(run) / figures[0].at(run);
  }
  const std::array names{"hits a second from PostgreSQL", "hits a second from the store",
                         "the store over PostgreSQL"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    auto& runs = figures.at(i);
    std::ranges::sort(runs);
    fmt::print("{:32}{:.2f} ({:.2f} to {:.2f})\n", names.at(i), runs[1], runs[0], runs[2]);
  }
  fmt::print("WAL for a page: {} bytes, and {} with the store\n", in_rows.wal_for_a_page,
             in_store.wal_for_a_page);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
