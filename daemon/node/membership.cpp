#include "daemon/node/membership.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "daemon/node/node.h"
#include "storage/nodes.h"
#include "storage/postgres/disk.h"
#include "storage/sites.h"

namespace prerenderd {
namespace {

// A crashed node's roles are taken over within the sum of the two.
constexpr Duration kLease = 7s;
constexpr Duration kBeat = 2500ms;

storage::Heartbeat heartbeat_of(const Node& node) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  storage::Heartbeat heartbeat{
      .node_id = node.id, .name = fmt::format("{}:{}", host.data(), getpid()), .lease = kLease};
  for (const config::Role role : node.settings->roles) {
    heartbeat.wanted.emplace_back(config::kRoleNames.at(static_cast<std::size_t>(role)));
  }
  heartbeat.roles = fmt::format("{}", fmt::join(heartbeat.wanted, ","));
  return heartbeat;
}

}  // namespace

bool Membership::leads(Singleton role) const {
  return !node_.loop.stopping() && Clock::now() < leads_until_.at(static_cast<std::size_t>(role));
}

Task<> Membership::beat() {
  const Instant asked_at = Clock::now();
  const storage::Heartbeat heartbeat = heartbeat_of(node_);
  const auto settings = node_.settings;
  std::vector<storage::NamedSite> unregistered;
  if (settings != registered_) {
    for (const config::Settings& site : settings->sites) unregistered.push_back({site.id, site.name});
  }
  try {
    auto view = co_await node_.control.run([&](storage::Connection& db) {
      if (!unregistered.empty()) storage::register_sites(db, unregistered);
      return storage::beat(db, heartbeat);
    });
    registered_ = settings;
    answered_at_ = Clock::now();
    const bool returned = !std::exchange(database_up_, true);
    if (returned && std::exchange(warned_of_database_, false)) spdlog::info("the database is back");

    bool gained = false;
    for (const auto& [role, held] :
         {std::pair(Singleton::ingest, view.leads_ingest), {Singleton::probe, view.leads_probe}}) {
      gained = gained || (held && !leads(role));
      leads_until_.at(static_cast<std::size_t>(role)) = held ? asked_at + kLease : Instant{};
    }
    live_nodes_ = view.live_nodes;
    canary_tripped_ = view.canary_tripped;
    claims_resume_at_ = asked_at + view.claims_resume_in;
    const bool resumed = std::exchange(paused_, view.paused) && !paused_;
    if (returned || gained || resumed || !unregistered.empty()) {
      for (const Topic topic : {Topic::ingest, Topic::probe, Topic::trigger, Topic::render, Topic::pages}) {
        node_.wakeups.signal(topic).notify();
      }
    }
  } catch (const std::runtime_error& error) {
    lose_database(error.what());
  }
  check();
}

void Membership::lose_database(std::string_view cause) {
  database_up_ = false;
  if (!std::exchange(warned_of_database_, true)) spdlog::error("the database is unreachable: {}", cause);
}

void Membership::check() {
  if (Clock::now() > answered_at_ + kLease) lose_database("it does not answer");
  node_.metrics.database_up.Set(database_up_ && !storage::disk_is_full() ? 1 : 0);
  node_.metrics.paused.Set(paused_ ? 1 : 0);
  node_.metrics.leader("ingest").Set(leads(Singleton::ingest) ? 1 : 0);
  node_.metrics.leader("probe").Set(leads(Singleton::probe) ? 1 : 0);
  if (live_nodes_ > 1 && node_.wakeups.working() == false && !std::exchange(warned_of_notifications_, true)) {
    spdlog::warn(
        "notifications do not arrive, as behind PgBouncer in transaction mode: this node polls, and hears of "
        "other nodes' work up to 1 s late");
  }
}

Task<> Membership::run() {
  Signal& news = node_.wakeups.signal(Topic::cluster);
  while (!node_.loop.stopping()) {
    const auto seen = news.generation();
    const Instant began = Clock::now();
    co_await beat();
    co_await news.wait(seen, began + (database_up_ && node_.wakeups.working() != false ? kBeat : 1s));
  }
}

Task<> Membership::leave() {
  leads_until_ = {};
  if (!database_up_) co_return;
  co_await node_.control.run([&](storage::Connection& db) { storage::leave_cluster(db, node_.id); });
  node_.wakeups.announce(Topic::cluster);
}

}  // namespace prerenderd
