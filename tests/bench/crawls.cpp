// What recording crawls costs a hit.
#include <fmt/format.h>

#include "scheduler/base/pattern.h"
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

int main() try { time_hits(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
