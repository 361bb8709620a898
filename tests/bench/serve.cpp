// Hits a second beside nginx and npm `prerender`, hits from PostgreSQL, hit latency under a flood of misses,
// and the time to make Markdown.
#include <fmt/format.h>
#include <sys/resource.h>

#include <csignal>
#include <ctime>
#include <deque>
#include <random>
#include <thread>

#include "daemon/serve/snapshot.h"
#include "scheduler/base/gzip.h"
#include "scheduler/base/pattern.h"
#include "support/nginx.h"
#include "support/served_site.h"
#include "support/wait.h"
#include "support/wire.h"

namespace prerenderd::test {
namespace {

constexpr int kRounds = 3;
constexpr int kColdPages = 400;  // about 8 MB stored, against 2 MiB of memory
constexpr int kMissSlots = 64;
constexpr auto kMissTime = 1s;
const std::string kAgent =
    "User-Agent: Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)";

// Compresses about as real pages do, to a fifth.
std::string product_page(std::size_t bytes) {
  std::mt19937 random(1);
  std::string html = "<html><body><h1>Catalogue</h1>";
  while (html.size() < bytes) {
    html += fmt::format(R"(<div class="card product"><a href="/p/{}">Item {:x} in colour {:x}</a>)"
                        R"(<span class="price">{}.99</span></div>)",
                        random() % 100'000, random(), random() % 4096, random() % 500);
  }
  return html + "</body></html>";
}

std::string page_with_gzip_size(std::size_t bytes) {
  const std::string sample = product_page(5 * bytes);
  return product_page(sample.size() * bytes / gzip(sample).size());
}

// Such as "1.04 (1.01 to 1.09)": the median, and the range.
std::string spread(std::vector<double> figures) {
  std::ranges::sort(figures);
  return fmt::format("{:.2f} ({:.2f} to {:.2f})", figures[figures.size() / 2], figures.front(),
                     figures.back());
}

struct Load {
  double per_second = 0;
  double p99_ms = 0;
  double cpu_us = 0;  // of the server, for each request
};

Load wrk(pid_t server, const std::string& url, std::vector<std::string> options = {}) {
  options.insert(options.begin(),
                 {"wrk", "-t1", "-c32", "-d2s", "--latency", "-H", kAgent, "-H", "Accept-Encoding: gzip"});
  options.push_back(url);
  const double cpu_before = cpu_seconds(server);
  const Program program(options);
  const int status = program.wait();
  const std::string report = program.out();
  const auto found = Pattern(R"((?s)99%\s+([\d.]+)(us|ms|s).*?(\d+) requests in.*Requests/sec:\s+([\d.]+))")
                         .captures(report);
  if (status != 0 || !found || report.find("Non-2xx") != std::string::npos) {
    throw std::runtime_error("wrk: " + report + program.err());
  }
  const double unit = found->at(2) == "us" ? 0.001 : found->at(2) == "ms" ? 1 : 1000;
  return {std::stod(found->at(4)), std::stod(found->at(1)) * unit,
          (cpu_seconds(server) - cpu_before) * 1e6 / std::stod(found->at(3))};
}

Load median(std::vector<Load> loads, double Load::* figure = &Load::per_second) {
  std::ranges::sort(loads, {}, figure);
  return loads[loads.size() / 2];
}

void print(std::string_view name, const Load& load) {
  fmt::print("{:<40}{:>8.0f} /s {:>8.1f} us of CPU each\n", name, load.per_second, load.cpu_us);
}

// Open loop: misses keep arriving however slowly they are answered, and each client stays for its answer.
void flood(const ServedSite& site, int per_second, const std::atomic<bool>& done) {
  static int serial = 0;
  std::deque<Wire> clients;
  for (auto next = std::chrono::steady_clock::now(); !done; next += 1'000'000us / per_second) {
    std::this_thread::sleep_until(next);
    clients.emplace_back(ServedSite::port_of(site.daemon.serve_url()))
        .send(fmt::format("GET /{}{} HTTP/1.0\r\n{}\r\n\r\n", site.origin.url("/miss/"), ++serial, kAgent));
    if (std::ssize(clients) > 4L * per_second) clients.pop_front();
  }
}

void store_cold_pages(const ServedSite& site, const std::string& html) {
  std::vector<std::string> urls;
  urls.reserve(kColdPages);
  for (int i = 0; i < kColdPages; ++i) urls.push_back(site.origin.url(fmt::format("/cold/{}", i)));
  site.daemon.post("/v1/refresh", {{"urls", urls}});
  for (int stored = 0; stored < kColdPages; stored += 50) {
    nlohmann::json results;
    for (const auto& job : site.daemon.await_jobs(50)) {
      results.push_back({{"lease", job["lease"]},
                         {"snapshots", {{{"device", "desktop"}, {"status", 200}, {"html", html}}}}});
    }
    site.daemon.post("/v1/leases/results", {{"results", results}});
  }
}

// The page is on the last of the daemon's origins. With large bodies wrk is slower than either server, so the
// hits for the same CPU time say more about a server than the hits a second do.
void beside_nginx(int origins, std::size_t gzip_bytes, bool keep_alive) {
  std::string list;
  for (int i = 1; i <= origins; ++i)
    list += fmt::format("{}https://site{:03}.localhost", i > 1 ? "," : "", i);
  const std::string origin = list.substr(list.rfind("https:"));
  const Postgres database;
  const Daemon daemon(
      {origin, database.url(), {"roles=serve", "render.engine=none", "site.origins=" + list}});
  const std::string html = page_with_gzip_size(gzip_bytes);
  daemon.store(origin + "/page.html", html);
  const Scratch files;
  files.write("page.html.gz", gzip(html));
  const int port = free_port();
  const Nginx nginx(files.path(), port,
                    fmt::format(R"(
    sendfile on; tcp_nopush on; open_file_cache max=10; keepalive_requests 100000000;
    server {{ listen 127.0.0.1:{}; root .; gzip_static on; }})",
                                port));

  const std::vector<std::string> options{"-H", keep_alive ? "Connection: keep-alive" : "Connection: close",
                                         "-H", "X-Prerenderd-Origin: " + origin};
  std::vector<Load> ours;
  std::vector<Load> theirs;
  std::vector<double> ratios;
  std::vector<double> cpu_ratios;
  for (int round = 0; round < kRounds; ++round) {
    ours.push_back(wrk(daemon.id(), daemon.serve_url() + "/page.html", options));
    theirs.push_back(wrk(nginx.id(), fmt::format("http://127.0.0.1:{}/page.html", port), options));
    ratios.push_back(ours.back().per_second / theirs.back().per_second);
    cpu_ratios.push_back(theirs.back().cpu_us / ours.back().cpu_us);
  }
  fmt::print("{} bytes of gzip, {} origins, {}\n", gzip(html).size(), origins,
             keep_alive ? "keep-alive" : "a connection each");
  print("  prerenderd", median(ours));
  print("  nginx gzip_static", median(theirs));
  fmt::print("  ratio {} (goal: {} or more); for the same CPU time {}\n", spread(ratios),
             keep_alive ? "1.0" : "0.9", spread(cpu_ratios));
}

// What the first request for Markdown costs the daemon's thread: inflating the snapshot, and converting it.
double markdown_ms(std::size_t bytes) {
  constexpr int kTimes = 20;
  const std::string html = product_page(bytes);
  const serve::Snapshot snapshot({.status = 200, .html_bytes = html.size(), .body = {gzip(html)}});
  const std::clock_t began = std::clock();
  for (int i = 0; i < kTimes; ++i) snapshot.with(serve::Form::markdown, "https://shop.example/catalogue");
  return 1000.0 * static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC / kTimes;
}

void markdown() {
  std::vector<double> small;
  std::vector<double> growth;
  for (int round = 0; round < kRounds; ++round) {
    small.push_back(markdown_ms(100'000));
    growth.push_back(markdown_ms(1'000'000) / small.back());
  }
  fmt::print("Markdown for 100 KB: {} ms of CPU (goal: 5 or less)\n", spread(small));
  fmt::print("  ten times the page takes {} times that (goal: 12 or less)\n", spread(growth));
}

void beside_prerender(const ServedSite& site, const std::string& hot, const Scratch& files) {
  const std::string folder = PRERENDERD_SOURCE_DIR "/tests/bench/peer";
  const int port = free_port();
  const std::string url = site.origin.url("/hot");
  const Program peer({"node", folder + "/serve.js", std::to_string(port), url, files.path() / "page.html"});
  wait_until_listening(peer.process(), port);
  const std::string peer_url = fmt::format("http://127.0.0.1:{}/{}", port, url);
  wrk(peer.process().id(), peer_url);  // warms its compiler
  const Load theirs = wrk(peer.process().id(), peer_url);
  print("npm prerender, memory cache", theirs);
  fmt::print("  ratio {:.0f}\n", wrk(site.daemon.id(), hot).per_second / theirs.per_second);
}

void from_postgres(const ServedSite& site, const Scratch& files) {
  const std::string script = files.write("cold.lua", fmt::format(R"(
    local n = 0
    request = function() n = (n + 1) % {}; return wrk.format(nil, "/{}" .. n) end)",
                                                                 kColdPages, site.origin.url("/cold/")));
  const auto lookups = [&](const std::string& outcome) {
    return site.daemon.metric("memory_lookups_total{outcome=\"" + outcome + "\"}");
  };
  const double hits = lookups("hit");
  const double misses = lookups("miss");
  print("prerenderd, from PostgreSQL",
        wrk(site.daemon.id(), site.daemon.serve_url(), {"-s", script, "-d4s"}));
  fmt::print("  {:.0f} were in memory and {:.0f} were not\n", lookups("hit") - hits,
             lookups("miss") - misses);
}

void under_misses(const ServedSite& site, const std::string& hot) {
  const int per_second = static_cast<int>(kMissSlots * (10s / kMissTime));
  const auto shed = [&] {
    return site.daemon.metric(R"(admission_shed_total{gate="misses",traffic_class="crawler"})");
  };
  std::vector<Load> quiet;
  std::vector<Load> flooded;
  for (int round = 0; round < kRounds; ++round) {
    quiet.push_back(wrk(site.daemon.id(), hot));
    std::atomic<bool> done = false;
    const double before = shed();
    std::thread misses(flood, std::cref(site), per_second, std::cref(done));
    const bool shedding = eventually([&] { return shed() > before + 100; });
    if (shedding) flooded.push_back(wrk(site.daemon.id(), hot));
    done = true;
    misses.join();
    if (!shedding) throw std::runtime_error("the misses did not overload their gate");
    eventually([&] { return site.daemon.metric(R"(http_connections{listener="serve"})") == 0; });
  }
  const double calm = median(quiet, &Load::p99_ms).p99_ms;
  const double loaded = median(flooded, &Load::p99_ms).p99_ms;
  fmt::print("99th percentile of hits: {:.2f} ms quiet, {:.2f} ms under {} misses a second\n", calm, loaded,
             per_second);
  fmt::print("  ratio {:.2f} (goal: 2 or less)\n", loaded / calm);
}

void run() {
  markdown();
  for (const std::size_t bytes : {15'000, 50'000}) {
    for (const int origins : {1, 100}) beside_nginx(origins, bytes, true);
    beside_nginx(1, bytes, false);
  }

  const std::string html = product_page(100'000);
  const Scratch files;
  files.write("page.html", html);
  fmt::print("A page of {} bytes, {} with gzip\n", html.size(), gzip(html).size());

  ServedSite site(
      {"serve.memory=2MiB", "serve.wait=1s", fmt::format("admission.crawler.misses={}", kMissSlots)});
  site.origin.otherwise(
      [](const Origin::Request&) { return Origin::Reply{.body = "shell", .delay = kMissTime}; });
  site.daemon.store(site.origin.url("/hot"), html);
  store_cold_pages(site, html);
  const std::string hot = site.daemon.serve_url() + "/" + site.origin.url("/hot");

  beside_prerender(site, hot, files);
  from_postgres(site, files);
  under_misses(site, hot);
}

}  // namespace
}  // namespace prerenderd::test

int main() {
  std::signal(SIGPIPE, SIG_IGN);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  try {
    prerenderd::test::run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
