// Renders a second of the built-in renderer beside npm `prerender`, on the same browser and page.
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <iterator>
#include <map>
#include <sstream>
#include <thread>

#include "daemon/host/child_process.h"
#include "daemon/render/chromium/chromium.h"
#include "daemon/render/chromium/process.h"
#include "http/client.h"
#include "support/origin.h"
#include "support/program.h"

namespace prerenderd {
namespace {

namespace fs = std::filesystem;
using test::Origin;
using test::read_file;
// Renders a URL and gives its HTML.
using RenderOne = std::function<Task<std::string>(std::string url)>;

// Renders at once for each core: the default, and so many that waits overlap and only CPU counts.
constexpr std::array kPerCore{2, 8};
using Rates = std::array<double, kPerCore.size()>;
constexpr Duration kWarmUp = 2s;
constexpr Duration kMeasured = 9s;
constexpr const char* kPeerFolder = PRERENDERD_SOURCE_DIR "/tests/bench/render_peer";

constexpr const char* kShell = R"(<!doctype html><html><head><meta charset="utf-8"><title>Shop</title>
<link rel="stylesheet" href="/shop.5d1e9a7c.css"></head><body><div id="root"></div>
<script src="/react.3f2a9c1b.js"></script><script src="/shop.8b7c6d5e.js"></script></body></html>)";

constexpr const char* kApp = R"(const h = React.createElement;
function Page() {
  const [data, setData] = React.useState();
  React.useEffect(() => { fetch('/api' + location.pathname).then(r => r.json()).then(setData) }, []);
  if (!data) return h('p', null, 'Loading');
  return h('main', null, h('h1', null, data.name), data.items.map((item, i) =>
    h('article', {key: i, className: 'c' + i}, h('h2', null, h('a', {href: '/p/' + i}, item.name)),
      h('p', null, item.text), h('b', null, item.price))));
}
ReactDOM.createRoot(document.getElementById('root')).render(h(Page));)";

// A React page that shows 48 products from one API call. It has no images or trackers, which the peer would
// load and we would not.
void serve_shop(Origin& origin) {
  const auto asset = [&](const std::string& path, std::string type, std::string body) {
    origin.set(path, {.body = std::move(body),
                      .type = std::move(type),
                      .headers = {{"cache-control", "max-age=31536000"}}});
  };
  const auto modules = fs::path(kPeerFolder) / "node_modules";
  asset("/react.3f2a9c1b.js", "text/javascript",
        read_file(modules / "react/umd/react.production.min.js") +
            read_file(modules / "react-dom/umd/react-dom.production.min.js"));
  asset("/shop.8b7c6d5e.js", "text/javascript", kApp);
  std::string css = "main { display: grid; grid-template-columns: repeat(4, 1fr) }";
  for (int rule = 0; rule < 500; ++rule) {
    css += fmt::format(".c{} {{ margin: 4px; padding: {}px; border: 1px solid #ccc }}\n", rule, rule % 9);
  }
  asset("/shop.5d1e9a7c.css", "text/css", css);

  std::vector<std::string> items;
  items.reserve(48);
  for (int item = 0; item < 48; ++item) {
    items.push_back(fmt::format(
        R"({{"name": "Kettle {0}", "price": "{0}.99", "text": "Boils a litre of water in about two minutes."}})",
        item));
  }
  origin.otherwise([list = fmt::format("{}", fmt::join(items, ","))](const Origin::Request& request) {
    if (!request.target.starts_with("/api")) return Origin::Reply{.body = kShell};
    return Origin::Reply{
        .body = fmt::format(R"({{"name": "Page {}", "items": [{}]}})", request.target.substr(4), list),
        .type = "application/json"};
  });
}

// The CPU time of this process and all its descendants, living or reaped.
Seconds cpu_time() {
  struct Entry {
    pid_t parent;
    long ticks;
  };
  std::map<pid_t, Entry> processes;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const auto stat = read_file(entry.path() / "stat");
    if (stat.find(')') == std::string::npos || entry.is_symlink()) continue;
    std::istringstream rest(stat.substr(stat.rfind(')') + 1));
    const std::vector<std::string> fields{std::istream_iterator<std::string>(rest), {}};
    Entry& process = processes[std::stoi(stat)] = {.parent = std::stoi(fields.at(1)), .ticks = 0};
    for (std::size_t field = 11; field <= 14; ++field) process.ticks += std::stol(fields.at(field));
  }
  long ticks = 0;
  for (const auto& [id, process] : processes) {
    pid_t ancestor = id;
    while (ancestor != getpid() && processes.contains(ancestor)) ancestor = processes[ancestor].parent;
    if (ancestor == getpid()) ticks += process.ticks;
  }
  return Seconds(static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

struct Tally {
  int asked = 0;
  int complete = 0;
  int wrong = 0;
  bool stop = false;
};

Task<> keep_rendering(const Origin& origin, const RenderOne& render, Tally& tally) {
  while (!tally.stop) {
    const auto path = fmt::format("/c/{}", tally.asked++);
    const auto html = co_await render(origin.url(path));
    const bool whole =
        html.find("Page " + path + "<") != std::string::npos && html.find("47.99") != std::string::npos;
    ++(whole ? tally.complete : tally.wrong);
  }
}

int at_once(std::size_t level) {
  return kPerCore.at(level) * static_cast<int>(std::thread::hardware_concurrency());
}

// Prints a row, and returns the complete renders a second.
Task<double> measure_at(Loop& loop, const Origin& origin, const std::string& name, const RenderOne& render,
                        int count) {
  Tally tally;
  TaskGroup clients(loop);
  const auto cpu_before = cpu_time();
  const auto began = Clock::now();
  for (int client = 0; client < count; ++client)
    clients.spawn("client", keep_rendering(origin, render, tally));
  co_await loop.sleep(kMeasured);
  // Renders end in waves, so the clock runs until the last one does.
  tally.stop = true;
  co_await clients.join();
  const double rate = tally.complete / Seconds(Clock::now() - began).count();
  fmt::print("{:<24}{:>8}{:>11.1f}{:>15.0f}{:>12}\n", name, count, rate,
             1000 * (cpu_time() - cpu_before).count() / tally.asked, tally.wrong);
  co_return rate;
}

Task<Rates> measure(Loop& loop, const Origin& origin, std::string name, RenderOne render) {
  const auto began = Clock::now();
  for (bool works = false; !works || Clock::now() < began + kWarmUp;) {
    if (Clock::now() > began + 20s) throw std::runtime_error(name + " does not render");
    works = (co_await render(origin.url("/c/first"))).find("47.99") != std::string::npos;
    co_await loop.sleep(200ms);
  }
  Rates rates{};
  for (std::size_t level = 0; level < rates.size(); ++level) {
    rates.at(level) = co_await measure_at(loop, origin, name, render, at_once(level));
  }
  co_return rates;
}

Task<std::string> render_ours(Renderer& renderer, std::string url) {
  RenderRequest request{.url = std::move(url), .devices = {Device::desktop}, .record_requests = true};
  const Render render = co_await renderer.render(std::move(request));
  co_return render.failure ? "" : render.captures.front().html;
}

Task<std::string> render_theirs(http::Client& client, std::string url) {
  http::Fetch fetch{.url = std::move(url), .timeout = 30s};
  co_return (co_await client.fetch(std::move(fetch))).body;
}

Task<Rates> measure_peer(Loop& loop, const Origin& origin, fs::path state, std::string name,
                         std::string wait) {
  const auto [port, debugging_port] = std::pair(Origin().port(), Origin().port());
  const ChildProcess peer(
      {.arguments = {find_program("node").value(), "server.js", chromium::find_browser(""),
                     state / ("peer" + wait), std::to_string(port), std::to_string(debugging_port), wait},
       .directory = kPeerFolder,
       .signal_on_parent_death = SIGINT});
  http::Client client(loop);
  co_return co_await measure(loop, origin, std::move(name), [&client, port = port](const std::string& url) {
    return render_theirs(client, fmt::format("http://127.0.0.1:{}/{}", port, url));
  });
}

Task<> compare(Loop& loop, fs::path state) {
  Origin origin;
  serve_shop(origin);
  const auto settings = std::make_shared<config::Settings>(config::default_settings());
  settings->site.origins = {origin.url()};
  settings->state_dir = state;
  metrics::Catalogue metrics;
  const auto renderer =
      make_chromium_renderer(loop, metrics, [&settings] { return std::shared_ptr(settings); });

  fmt::print("{:<24}{:>8}{:>11}{:>15}{:>12}\n", "", "at once", "renders/s", "CPU ms/render", "incomplete");
  const Rates ours = co_await measure(
      loop, origin, "prerenderd", [&](std::string url) { return render_ours(*renderer, std::move(url)); });
  co_await renderer->close();
  const Rates stock = co_await measure_peer(loop, origin, state, "prerender, defaults", "");
  const Rates tuned = co_await measure_peer(loop, origin, state, "prerender, 10 ms waits", "10");
  for (std::size_t level = 0; level < ours.size(); ++level) {
    fmt::print("{} at once: {:.2f} times its defaults (goal 2), {:.2f} times its 10 ms waits (goal 1.5)\n",
               at_once(level), ours.at(level) / stock.at(level), ours.at(level) / tuned.at(level));
  }
}

}  // namespace
}  // namespace prerenderd

int main() try {
  using namespace prerenderd;
  std::signal(SIGPIPE, SIG_IGN);
  const test::Scratch state;
  Loop loop;
  loop.run(compare(loop, state.path()));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
