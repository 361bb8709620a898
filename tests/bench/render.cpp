// What a render costs through the whole daemon, with its page stored and its sources learned: beside the
// last version that used a new browser context for each render, and beside npm `prerender`.
//
// BASE_PRERENDERD names that version's binary. Without it, it is built from git once, under build/.
// Arguments choose the parts to run: light, heavy, vue, memory.
#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include "daemon/render/chromium/process.h"
#include "http/client.h"
#include "scheduler/base/time.h"
#include "support/origin.h"
#include "support/program.h"

namespace prerenderd {
namespace {

namespace fs = std::filesystem;
using test::Origin;
using test::Program;
using test::read_file;

constexpr const char* kBaseCommit = "85def5f";
constexpr const char* kFolder = PRERENDERD_SOURCE_DIR "/tests/bench";
constexpr int kAtOnce = 8;
constexpr int kRuns = 5;
constexpr Duration kRunFor = 5s;
constexpr int kSoakRenders = 5000;
constexpr std::array kApiDelays{0ms, 100ms};

struct App {
  std::string name;
  std::string cpu_goal;
  std::string rate_goal;
};

std::string output_of(std::vector<std::string> arguments) {
  const Program program(std::move(arguments));
  if (program.process().wait(30min) != 0) throw std::runtime_error(program.err());
  return program.out();
}

std::string base_binary() {
  if (const char* given = getenv("BASE_PRERENDERD")) return given;
  const auto folder = fs::path(PRERENDERD_BINARY).parent_path().parent_path() / kBaseCommit;
  if (!fs::exists(folder / "build/release/prerenderd")) {
    fmt::print("Building {}\n", kBaseCommit);
    output_of({"sh", "-ec",
               R"(mkdir -p "$1"; git -C "$2" archive "$3" | tar -x -C "$1"; cd "$1"
                  cmake --preset release; cmake --build --preset release --target prerenderd)",
               "sh", folder, PRERENDERD_SOURCE_DIR, kBaseCommit});
  }
  return folder / "build/release/prerenderd";
}

// Each page shows 48 products from one API call. There are no images or trackers, which the peer would load
// and we would not. The API is slow for pages whose name says so.
void serve_shop(Origin& origin, const std::string& app) {
  const http::Headers for_a_year{{"cache-control", "max-age=31536000"}};
  origin.set("/shop.8b7c6d5e.js",
             {.body = output_of({"node", fs::path(kFolder) / "render_apps/bundle.mjs", app}),
              .type = "text/javascript",
              .headers = for_a_year});
  std::string css =
      "main { display: grid; grid-template-columns: repeat(4, 1fr) }"
      ".fade-enter-active, .fade-leave-active { transition: opacity .3s } .fade-enter-from, .fade-leave-to { "
      "opacity: 0 }";
  for (int rule = 0; rule < 500; ++rule)
    css += fmt::format(".c{} {{ margin: 4px; padding: {}px; border: 1px solid #ccc }}\n", rule, rule % 9);
  origin.set("/shop.5d1e9a7c.css", {.body = css, .type = "text/css", .headers = for_a_year});

  std::string items;
  for (int item = 0; item < 48; ++item) {
    items += fmt::format(
        R"({0}{{"name": "Kettle {1}", "price": "{1}.99", "text": "Boils a litre of water in about two minutes."}})",
        item > 0 ? "," : "", item);
  }
  origin.otherwise([items](const Origin::Request& request) -> Origin::Reply {
    if (request.target.starts_with("/c/")) {
      return {.body = R"(<!doctype html><html><head><meta charset="utf-8"><title>Shop</title>
        <link rel="stylesheet" href="/shop.5d1e9a7c.css"></head><body><div id="root"></div>
        <script src="/shop.8b7c6d5e.js"></script></body></html>)"};
    }
    if (!request.target.starts_with("/api/c/")) return {.status = 404};
    return {.body = fmt::format(R"({{"name": "Page {}", "items": [{}]}})", request.target.substr(4), items),
            .type = "application/json",
            .delay = Duration(std::stoi(request.target.substr(7)))};
  });
}

struct Usage {
  Seconds cpu{};
  double mebibytes = 0;
};

// Of a process and its descendants, with the CPU time of those that were reaped. The orphans of a replaced
// browser stay with us as zombies, and count too. Memory is what no file backs.
Usage usage_under(pid_t root) {
  std::map<pid_t, std::vector<std::string>> processes;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const auto stat = entry.is_symlink() ? "" : read_file(entry.path() / "stat");
    if (stat.find(')') == std::string::npos) continue;
    std::istringstream rest(stat.substr(stat.rfind(')') + 1));
    processes[std::stoi(stat)] = {std::istream_iterator<std::string>(rest), {}};
  }
  Usage usage;
  for (const auto& [id, fields] : processes) {
    pid_t ancestor = id;
    while (ancestor != root && processes.contains(ancestor)) ancestor = std::stoi(processes[ancestor].at(1));
    const bool orphan = fields.at(0) == "Z" && std::stoi(fields.at(1)) == getpid();
    if (ancestor != root && !orphan) continue;
    for (std::size_t field = 11; field <= 14; ++field)
      usage.cpu += Seconds(std::stod(fields.at(field)) / static_cast<double>(sysconf(_SC_CLK_TCK)));
    double size = 0;
    double resident = 0;
    double from_files = 0;
    std::istringstream(read_file(fmt::format("/proc/{}/statm", id))) >> size >> resident >> from_files;
    usage.mebibytes += (resident - from_files) * getpagesize() / (1 << 20);
  }
  return usage;
}

// A program that answers the Prerender protocol on loopback.
class Server {
 public:
  // A daemon with its private PostgreSQL. Its memory for snapshots is small, so that it is soon full.
  Server(const std::string& binary, const Origin& origin) : origin_(origin) {
    std::vector<std::string> arguments{binary, "run", origin.url(), "--config",
                                       state_.write("empty.toml", "")};
    for (const std::string& setting : std::vector<std::string>{
             "state_dir=" + (state_.path() / "state").string(), "serve.listen=" + address_,
             "admin.listen=127.0.0.1:0", fmt::format("render.concurrency={}", kAtOnce), "serve.memory=2MiB",
             "serve.discovered.rate_per_second=1000", "sitemap.follow_links=never"}) {
      // The old version does not have that setting.
      if (binary == PRERENDERD_BINARY || !setting.starts_with("sitemap."))
        arguments.insert(arguments.end(), {"--set", setting});
    }
    program_.emplace(std::move(arguments));
  }

  // npm `prerender`, with its waits cut to 10 ms.
  explicit Server(const Origin& origin) : origin_(origin) {
    program_.emplace(std::vector<std::string>{
        "node", fs::path(kFolder) / "peer/render.js", chromium::find_browser(""), state_.path() / "profile",
        address_.substr(address_.find(':') + 1), std::to_string(Origin().port()), "10"});
  }

  Server(const Server&) = delete;
  ~Server() {
    program_->process().signal(SIGINT);
    program_->wait();
  }

  // Asks for a page that nobody has asked for. True if it came whole.
  Task<bool> miss(http::Client& client, Duration api_delay) {
    const auto path = fmt::format("/c/{}-{}", api_delay.count(), ++asked_);
    http::Fetch fetch{.url = fmt::format("http://{}/{}", address_, origin_.url(path)),
                      .headers = {{"user-agent", "Googlebot"}},
                      .timeout = 30s};
    const auto html = (co_await client.fetch(std::move(fetch))).body;
    co_return html.find("Page " + path + "<") != std::string::npos&& html.find("47.99") != std::string::npos;
  }

  Usage usage() const { return usage_under(program_->process().id()); }
  std::string log() const { return program_->err(); }

 private:
  const Origin& origin_;
  test::Scratch state_;
  std::string address_ = fmt::format("127.0.0.1:{}", Origin().port());
  std::optional<Program> program_;
  int asked_ = 0;
};

struct Run {
  int whole = 0;
  int broken = 0;
  double rate = 0;
  double cpu_ms = 0;
};

struct Load {
  Duration api_delay{};
  Duration span = 5min;
  int renders = kSoakRenders;
};

class Bench {
 public:
  explicit Bench(Loop& loop) : loop_(loop), client_(loop) {}

  Task<> compare(App app, std::string base) {
    Origin origin;
    serve_shop(origin, app.name);
    Server ours(PRERENDERD_BINARY, origin);
    Server old(base, origin);
    Server peer(origin);
    const std::array servers{&ours, &old, &peer};
    for (Server* server : servers) co_await warm_up(*server, server == &ours ? 5 * kAtOnce : kAtOnce);

    for (const Duration delay : kApiDelays) {
      std::array<std::vector<double>, 3> rates;
      std::array<std::vector<double>, 3> cpu;
      std::array<int, 3> broken{};
      // In turns, so that a slow minute of the machine falls on all three.
      for (int round = 0; round < kRuns; ++round) {
        for (std::size_t which = 0; which < servers.size(); ++which) {
          const Run run = co_await measure(*servers.at(which), {.api_delay = delay, .span = kRunFor});
          rates.at(which).push_back(run.rate);
          cpu.at(which).push_back(run.cpu_ms);
          broken.at(which) += run.broken;
        }
      }
      fmt::print("\n{:<28}{:>22}{:>22}{:>12}\n", fmt::format("{}, API after {} ms", app.name, delay.count()),
                 "renders/s", "CPU ms/render", "incomplete");
      const std::array names{"prerenderd", kBaseCommit, "prerender, 10 ms waits"};
      for (std::size_t which = 0; which < names.size(); ++which) {
        fmt::print("  {:<26}{:>22}{:>22}{:>12}\n", names.at(which), spread(rates.at(which), 1),
                   spread(cpu.at(which), 0), broken.at(which));
      }
      fmt::print("  CPU over {}: {}, goal {}\n", kBaseCommit, spread(ratios(cpu[0], cpu[1]), 3),
                 app.cpu_goal);
      fmt::print("  rate over prerender: {}, goal {}\n", spread(ratios(rates[0], rates[2]), 1),
                 app.rate_goal);
      fmt::print("  one miss alone, median ms: {}\n", spread(co_await miss_times(ours, delay), 0));
      std::fflush(stdout);
    }
  }

  // Tabs and browsers are replaced now and then, so memory is a sawtooth. Its peaks are what must be flat.
  Task<> soak() {
    constexpr int kParts = 5;
    constexpr int kSamples = 5;
    Origin origin;
    serve_shop(origin, "light");
    Server ours(PRERENDERD_BINARY, origin);
    co_await warm_up(ours, kAtOnce);
    fmt::print("\nPeak MiB of daemon, PostgreSQL and browser in each {} of {} renders:",
               kSoakRenders / kParts, kSoakRenders);
    int broken = 0;
    for (int part = 0; part < kParts; ++part) {
      double peak = 0;
      for (int sample = 0; sample < kSamples; ++sample) {
        broken += (co_await measure(ours, {.renders = kSoakRenders / kParts / kSamples})).broken;
        peak = std::max(peak, ours.usage().mebibytes);
      }
      fmt::print(" {:.0f}", peak);
    }
    fmt::print("; {} incomplete\n", broken);
  }

 private:
  static double median(std::vector<double> values) {
    std::ranges::sort(values);
    return values.at(values.size() / 2);
  }

  static std::string spread(const std::vector<double>& values, int digits) {
    const auto [least, most] = std::ranges::minmax(values);
    return fmt::format("{1:.{0}f} ({2:.{0}f} to {3:.{0}f})", digits, median(values), least, most);
  }

  static std::vector<double> ratios(std::vector<double> values, const std::vector<double>& others) {
    std::ranges::transform(values, others, values.begin(), std::divides());
    return values;
  }

  Task<> warm_up(Server& server, int renders) {
    const auto deadline = Clock::now() + 60s;
    while (!co_await server.miss(client_, 0ms)) {
      if (Clock::now() > deadline) throw std::runtime_error("a server does not render:\n" + server.log());
      co_await loop_.sleep(200ms);
    }
    co_await measure(server, {.renders = renders});
  }

  Task<> keep_asking(Server& server, Load& load, Instant end, Run& run) {
    while (Clock::now() < end && load.renders-- > 0)
      ++(co_await server.miss(client_, load.api_delay) ? run.whole : run.broken);
  }

  // The clock runs until the last render ends, and CPU time is counted until its tab is cleared away.
  Task<Run> measure(Server& server, Load load) {
    Run run;
    const auto cpu_before = server.usage().cpu;
    const auto began = Clock::now();
    TaskGroup crawlers(loop_);
    for (int crawler = 0; crawler < kAtOnce; ++crawler)
      crawlers.spawn("crawler", keep_asking(server, load, began + load.span, run));
    co_await crawlers.join();
    run.rate = run.whole / Seconds(Clock::now() - began).count();
    co_await loop_.sleep(100ms);
    run.cpu_ms = 1000 * (server.usage().cpu - cpu_before).count() / (run.whole + run.broken);
    co_return run;
  }

  Task<std::vector<double>> miss_times(Server& server, Duration api_delay) {
    std::vector<double> medians;
    for (int round = 0; round < kRuns; ++round) {
      std::vector<double> times;
      while (times.size() < 7) {
        const auto began = Clock::now();
        if (!co_await server.miss(client_, api_delay)) throw std::runtime_error("a page came incomplete");
        times.push_back(1000 * Seconds(Clock::now() - began).count());
      }
      medians.push_back(median(times));
    }
    co_return medians;
  }

  Loop& loop_;
  http::Client client_;
};

Task<> run_parts(Loop& loop, std::set<std::string> parts) {
  const std::vector<App> apps{{"light", "at most 0.25", "at least 5"},
                              {"heavy", "at most 0.35", "at least 3"},
                              {"vue", "none", "none"}};
  Bench bench(loop);
  fmt::print("{} crawlers ask for new pages. Median of {} runs, and their range.\n", kAtOnce, kRuns);
  for (const App& app : apps) {
    if (parts.empty() || parts.contains(app.name)) co_await bench.compare(app, base_binary());
  }
  if (parts.empty() || parts.contains("memory")) co_await bench.soak();
}

}  // namespace
}  // namespace prerenderd

int main(int count, char** arguments) try {
  using namespace prerenderd;
  std::signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Loop loop;
  loop.run(run_parts(loop, {arguments + 1, arguments + count}));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
