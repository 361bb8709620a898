#include "daemon/ingest/ingest.h"

#include <fmt/format.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include "daemon/ingest/walk.h"
#include "daemon/node/poller.h"

namespace prerenderd {
namespace {

// A change to any of these makes a walk due.
std::int64_t walk_settings(const config::Settings& settings) {
  std::string text =
      fmt::format("{} {} {}", sitemap::key_rules(settings.site), settings.sitemap.interval.count(),
 static_cast<int>(settings.sitemap.follow_links));
  for (const std::string& url : settings.sitemap.urls) text.append("\n").append(url);
  return stable_hash(text);
}

void log_end(const storage::WalkEnd& end, const storage::WalkCounts& counts, std::optional<Duration> wait) {
  spdlog::log(
      end.outcome == sitemap::Outcome::complete ? spdlog::level::info : spdlog::level::warn,
      "walk {} in {:.1f} s: sitemaps {}, URLs {}, created {}, created soon {}, unlisted {}, skipped {}; "
      "next {}{}{}",
      name_of(end.outcome), end.took.count(), counts.sitemaps, counts.urls, counts.created,
      counts.created_soon, counts.unlisted, counts.skipped,
      wait ? fmt::format("in {:.0f} s", Seconds(*wait).count()) : "on request",
      end.message.empty() ? "" : "; ", end.message);
}

class Ingest final : public Role {
 public:
  explicit Ingest(Node& node) : node_(node) {}

  Task<> run() override {
    return poll_until_stopped(
        node_, "ingest", Topic::ingest, [this] { return poll(); },
        [this] { return node_.membership.leads(Singleton::ingest); });
  }

 private:
  Task<Polled> poll() {
    const auto settings = node_.settings;
    const std::int64_t hash = walk_settings(*settings);
    const std::optional<Duration> wait = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::time_until_walk(db, hash); });
    if (wait != 0ms) co_return Polled{.next = wait};

    const storage::WalkNumber number = co_await node_.database.run([&](storage::Connection& db) {
      return storage::begin_walk(db, node_.id, hash, settings->sitemap.interval);
    });
    bool ended = false;
    try {
      co_await walk(settings, number);
      ended = true;
    } catch (const WalkCut& cut) {
      spdlog::info("the walk will be repeated: {}", cut.what());
    } catch (const std::runtime_error& error) {
      node_.metrics.sitemap_walks("failed").Increment();
      spdlog::warn("walk failed, and will be repeated: {}", error.what());
    }
    if (!ended)
      co_await node_.database.run([&](storage::Connection& db) { storage::abandon_walk(db, number); });
    node_.wakeups.announce(Topic::probe);
    // A walk's tables would otherwise stay with the allocator until the next.
    co_await node_.cpu.run([] { malloc_trim(0); });
    co_return Polled{.next = 0ms};
  }

  Task<> walk(std::shared_ptr<const config::Settings> settings, storage::WalkNumber number) {
    Walk walk(node_, settings, number);
    const storage::WalkEnd end = co_await walk.run();
    const std::optional<Duration> wait = co_await node_.database.run([&](storage::Connection& db) {
      return storage::end_walk(db, number, end, settings->sitemap.interval);
    });
    node_.metrics.sitemap_last_walk_seconds.Set(end.took.count());
    node_.metrics.sitemap_walks(name_of(end.outcome)).Increment();
    log_end(end, walk.counts(), wait);
  }

  Node& node_;
};

}  // namespace

std::unique_ptr<Role> make_ingest(Node& node) {
  return std::make_unique<Ingest>(node);
}

}  // namespace prerenderd
