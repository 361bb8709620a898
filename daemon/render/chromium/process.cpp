#include "daemon/render/chromium/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

#include "scheduler/base/time.h"

namespace prerenderd::chromium {
namespace {

namespace fs = std::filesystem;

constexpr const char* kBrowsers[] = {"chromium-headless-shell", "chrome-headless-shell", "chromium",
                                     "chromium-browser",        "google-chrome-stable",  "google-chrome"};

// The kernel tells only our direct child that we died, and a distribution's `chromium` is a script that
// would not pass it on. This shell leads the group and takes all of it along, however the browser or we end.
constexpr const char* kGroupLeader = R"(trap 'kill -9 0' TERM; "$@" & exec 3<&- 4>&-; wait $!; kill -9 0)";

constexpr const char* kFlags[] = {
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--enable-logging=stderr",
    "--log-level=3",  // fatal errors only, or pages could fill the disk through their console

    // The browser itself has no network: it resolves no name, not even its proxy's. Each tab's context
    // gets an AddressGuard as its proxy, and UDP, which would go round that, is off.
    "--proxy-server=socks5://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-crash-reporter",
    "--no-pings",

    "--disable-extensions",
    "--disable-default-apps",
    "--disable-component-extensions-with-background-pages",
    "--password-store=basic",
    "--block-new-web-contents",
    "--mute-audio",
    "--hide-scrollbars",
    "--disable-gpu",
    "--window-size=1440,900",
    "--font-render-hinting=none",
    "--disable-dev-shm-usage",  // containers give it 64 MiB
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",

    // A desktop has a mouse. Touch emulation overrides this for the other devices.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",

    // No page runs long enough to repay an optimising compiler, and compiled code is kept in its tab's
    // process, with no need for a copy. Nobody sees a pause, so garbage is collected in one go.
    ("--js-flags=--no-turbofan --no-maglev --no-flush-bytecode --single-threaded-gc --no-incremental-marking "
     "--no-minor-gc-task --no-compact"),
    "--v8-cache-options=none",

    // What speculation rules fetch cannot be intercepted, and only these limits turn them off.
    ("--enable-features=NetworkServiceInProcess2,PrefetchSchedulerTesting:"
     "kPrefetchSchedulerTestingActiveSetSizeLimitForBase/0/"
     "kPrefetchSchedulerTestingActiveSetSizeLimitForBurst/0"),

    // One process for a tab, frames included. It holds no one's session that a frame could steal.
    "--disable-site-isolation-trials",

    ("--disable-features=IsolateSandboxedIframes,SpareRendererForSitePerProcess,BackForwardCache,"
     "RenderDocument,PaintHolding,Prerender2,MediaRouter,OptimizationHints,Translate,HttpsUpgrades,"
     "WebRtcHideLocalIpsWithMdns,LocalNetworkAccessChecks,"
     // Handing work to other threads shortens one page's wait, and costs CPU that other pages could use.
     "BackgroundResourceFetch,ThreadedPreloadScanner,ThreadedBodyLoader,NetworkServiceDedicatedThread,"
     // These serve advertising, reports and later visits, and are set up or cleared for every document.
     "AdInterestGroupAPI,AdTagging,BrowsingTopics,CompressionDictionaryTransport,ConversionMeasurement,"
     "DeclarativePerformanceObserver,DeviceBoundSessions,DIPS,FencedFrames,FetchLaterAPI,"
     "KeepAliveInBrowserMigration,NetworkErrorLogging,NetworkQualityEstimator,PrefetchProxy,"
     "PrivateStateTokens,Reporting,SharedStorageAPI"),
};

// The folders under /proc of a group's processes that have not ended.
std::vector<fs::path> members_of(pid_t group) {
  std::vector<fs::path> members;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const auto id = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (id <= 0 || getpgid(id) != group) continue;
    std::size_t pages = 0;
    if (std::ifstream(entry.path() / "statm") >> pages; pages > 0) members.push_back(entry.path());
  }
  return members;
}

bool runs_pages(const fs::path& process) {
  std::string arguments;
  std::getline(std::ifstream(process / "cmdline"), arguments);
  return arguments.find("--type=renderer") != std::string::npos;
}

std::string last_words(const fs::path& log) {
  std::ifstream lines(log);
  std::string last;
  for (std::string line; std::getline(lines, line);) {
    if (line.find("FATAL") != std::string::npos || line.find("No usable sandbox") != std::string::npos) {
      return line.substr(0, 400);
    }
    if (!line.empty()) last = line.substr(0, 400);
  }
  return last;
}

}  // namespace

fs::path find_browser(const std::string& setting) {
  if (!setting.empty()) {
    if (const auto program = find_program(setting)) return fs::absolute(*program);
    throw std::runtime_error(fmt::format("render.browser: there is no program \"{}\"", setting));
  }
  for (const char* name : kBrowsers) {
    if (const auto program = find_program(name)) return fs::absolute(*program);
  }
  throw std::runtime_error(
      "no browser found on PATH. Install one (`apt install chromium-headless-shell`, or any Chromium or "
      "Chrome), "
      "or set render.browser to its path");
}

Process::Process(const fs::path& program, fs::path profile, bool sandbox, int socket)
    : profile_(std::move(profile)) {
  fs::create_directories(profile_);
  fs::permissions(profile_, fs::perms::owner_all);
  const std::unique_ptr<FILE, int (*)(FILE*)> log(std::fopen((profile_ / "log").c_str(), "we"), std::fclose);
  if (!log) throw std::system_error(errno, std::generic_category(), profile_.string());

  // Chromium's threads wake each other hundreds of times in a render. In the background they do not
  // also interrupt each other, which saves an eighth of its CPU time, and crawlers are answered first.
  Command command{.arguments = {"/bin/sh", "-c", kGroupLeader, "prerenderd-browser", program},
                  .descriptors = {{2, fileno(log.get())}, {3, socket}, {4, socket}},
                  .signal_on_parent_death = SIGTERM,
                  .background = true};
  command.arguments.insert(command.arguments.end(), std::begin(kFlags), std::end(kFlags));
  command.arguments.push_back("--user-data-dir=" + profile_.string());
  // Chromium refuses to start as root with its sandbox.
  if (!sandbox || geteuid() == 0) command.arguments.emplace_back("--no-sandbox");
  group_ = child_.emplace(command).id();
}

Process::Weight Process::weigh(std::size_t most_for_a_page) const {
  Weight weight;
  for (const auto& member : members_of(group_)) {
    std::size_t size = 0;
    std::size_t resident = 0;
    std::size_t from_files = 0;
    if (!(std::ifstream(member / "statm") >> size >> resident >> from_files)) continue;
    const std::size_t bytes = (resident - from_files) * getpagesize();
    if (bytes > most_for_a_page && runs_pages(member)) {
      weight.heavy_pages.push_back(std::stoi(member.filename()));
    } else {
      weight.bytes += bytes;
    }
  }
  return weight;
}

void Process::kill_member(pid_t member) const {
  if (getpgid(member) == group_) ::kill(member, SIGKILL);
}

void Process::kill() const {
  child_->signal_group(SIGKILL);
}

std::string Process::stop(std::chrono::milliseconds grace) {
  child_->wait(grace);
  kill();
  const auto give_up = std::chrono::steady_clock::now() + 5s;
  while (!members_of(group_).empty() && std::chrono::steady_clock::now() < give_up) {
    std::this_thread::sleep_for(5ms);
  }
  child_.reset();
  // As process 1 of a container we inherit the group's orphans.
  while (waitpid(-group_, nullptr, 0) > 0) {
  }
  auto words = last_words(profile_ / "log");
  std::error_code left_for_next_start;
  fs::remove_all(profile_, left_for_next_start);
  return words;
}

}  // namespace prerenderd::chromium
