#include "daemon/ingest/ingest.h"

#include <fmt/format.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include "daemon/ingest/walk.h"
#include "daemon/node/poller.h"
#include "scheduler/target/lease.h"
#include "storage/sites.h"

namespace prerenderd {
namespace {

// Each holds its site's inventory in memory.
constexpr std::size_t kWalksAtOnce = 4;

// A change to any of these makes a walk due.
std::int64_t walk_settings(const config::Settings& settings) {
  std::string text =
      fmt::format("{} {} {}", sitemap::key_rules(settings.site), settings.sitemap.interval.count(),
                  static_cast<int>(settings.sitemap.follow_links));
  for (const std::string& url : settings.sitemap.urls) text.append("\n").append(url);
  return stable_hash(text);
}

void log_end(const config::Settings& site, const storage::WalkEnd& end, const storage::WalkCounts& counts,
             std::optional<Duration> wait) {
  spdlog::log(
      end.outcome == sitemap::Outcome::complete ? spdlog::level::info : spdlog::level::warn,
      "walk {}{} in {:.1f} s: sitemaps {}, URLs {}, created {}, created soon {}, unlisted {}, skipped {}; "
      "next {}{}{}",
      site.id == SiteId{} ? "" : "of " + site.name + " ", name_of(end.outcome), end.took.count(),
      counts.sitemaps, counts.urls, counts.created, counts.created_soon, counts.unlisted, counts.skipped,
      wait ? fmt::format("in {:.0f} s", Seconds(*wait).count()) : "on request",
      end.message.empty() ? "" : "; ", end.message);
}

class Ingest final : public Role {
 public:
  explicit Ingest(Node& node) : node_(node), walks_(node.loop) {}

  Task<> run() override {
    co_await poll_until_stopped(
        node_, "ingest", Topic::ingest, [this] { return poll(); }, [this] { return leading(); });
    co_await walks_.join();
  }

 private:
  bool leading() const { return node_.membership.leads(Singleton::ingest); }

  Task<Polled> poll() {
    const auto settings = node_.settings;
    if (settings != settled_ || Clock::now() >= settle_again_at_) co_await settle(settings);

    std::map<SiteId, std::int64_t> hashes;
    for (const config::Settings& site : settings->sites) {
      if (!walking_.contains(site.id)) hashes[site.id] = walk_settings(site);
    }
    if (hashes.empty()) co_return Polled{};
    const auto waits = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::times_until_walks(db, hashes); });
    Polled polled;
    std::vector<SiteTurns::Waiting> due;
    for (const auto& [site, wait] : waits) {
      if (wait > 0ms)
        polled.next = std::min(wait, polled.next.value_or(wait));
      else
        due.push_back({site});
    }
    for (const SiteId id : turns_.order(std::move(due))) {
      if (walking_.size() >= kWalksAtOnce) break;
      turns_.note_served(id);
      walking_.insert(id);
      walks_.spawn("walk",
                   take_turn({settings, &*std::ranges::find(settings->sites, id, &config::Settings::id)}));
    }
    co_return polled;
  }

  // Moves targets whose origin has gone to another site, and deletes some of what removed sites have left.
  Task<> settle(std::shared_ptr<const config::Settings> settings) {
    std::map<std::string, SiteId> homes;
    std::string text;
    for (const config::Settings& site : settings->sites) {
      for (const std::string& origin : site.site.origins) homes[origin] = site.id;
    }
    for (const auto& [origin, site] : homes)
      text += fmt::format("{} {}\n", origin, static_cast<std::int64_t>(site));
    const std::int64_t hash = stable_hash(text);
    if (co_await node_.database.run(storage::read_homes) != hash) {
      // A walk under the old settings would list targets behind the move.
      co_await walks_.join();
      for (std::optional from = TargetId{INT64_MIN}; from;) {
        if (!leading()) co_return;
        from = co_await node_.database.run(
            [&](storage::Connection& db) { return storage::rehome_targets(db, homes, *from); });
      }
      co_await node_.database.run(
          [&](storage::Connection& db) { storage::note_homes(db, hash, settings->site_ids()); });
      node_.wakeups.announce(Topic::render);
    }
    const Duration kept = settings->render.retire_after;
    const bool more = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::purge_removed_sites(db, kept); });
    settled_ = settings;
    settle_again_at_ = Clock::now() + (more ? 0ms : std::min<Duration>(kept, 10min));
  }

  Task<> take_turn(std::shared_ptr<const config::Settings> site) {
    bool began = true;
    try {
      co_await try_walk(site);
    } catch (const std::exception& error) {
      began = false;
      spdlog::warn("a walk was not recorded, and will be repeated: {}", error.what());
    }
    walking_.erase(site->id);
    if (began) node_.wakeups.signal(Topic::ingest).notify();
  }

  Task<> try_walk(std::shared_ptr<const config::Settings> settings) {
    const storage::WalkNumber number = co_await node_.database.run([&](storage::Connection& db) {
      return storage::begin_walk(db, node_.id, walk_settings(*settings), settings->sitemap.interval,
                                 settings->id);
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
  }

  Task<> walk(std::shared_ptr<const config::Settings> settings, storage::WalkNumber number) {
    Walk walk(node_, settings, number);
    const storage::WalkEnd end = co_await walk.run();
    const std::optional<Duration> wait = co_await node_.database.run([&](storage::Connection& db) {
      return storage::end_walk(db, number, end, settings->sitemap.interval);
    });
    node_.metrics.sitemap_held.Set(co_await node_.database.run(storage::count_held_sitemaps));
    node_.metrics.sitemap_last_walk_seconds.Set(end.took.count());
    node_.metrics.sitemap_walks(name_of(end.outcome)).Increment();
    log_end(*settings, end, walk.counts(), wait);
  }

  Node& node_;
  TaskGroup walks_;
  std::set<SiteId> walking_;
  SiteTurns turns_;
  std::shared_ptr<const config::Settings> settled_;
  Instant settle_again_at_{};
};

}  // namespace

std::unique_ptr<Role> make_ingest(Node& node) {
  return std::make_unique<Ingest>(node);
}

}  // namespace prerenderd
