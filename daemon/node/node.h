#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "config/settings.h"
#include "daemon/bodies/bodies.h"
#include "daemon/node/database.h"
#include "daemon/node/membership.h"
#include "daemon/node/origins.h"
#include "daemon/node/wakeups.h"
#include "http/client.h"
#include "metrics/catalogue.h"
#include "scheduler/source/reach.h"
#include "storage/events.h"

namespace prerenderd {

// What the roles of one process share. Use it on the event loop only.
struct Node {
  Node(Loop& loop, metrics::Catalogue& metrics, config::Settings initial, const std::string& database_url);

  // After committing their events: tells this node's cache now, and other nodes' soon.
  void pages_changed(std::span<const TargetId> targets);
  void all_pages_changed();

  Loop& loop;
  metrics::Catalogue& metrics;
  // Replaced on reload. Copy the pointer to use it across a co_await or on another thread.
  std::shared_ptr<const config::Settings> settings;
  const std::int64_t id;

  Database serving;   // crawler requests alone, so that background work cannot starve them
  Database database;  // everything else
  Database control;  // heartbeat, wake-ups and rate-limit reservations, which must not queue behind bulk work
  WorkerPool cpu;    // parsing and compressing
  http::Client client;
  Wakeups wakeups;
  Membership membership;
  Origins origins;
  Bodies bodies;

  // Set by the render role while its browser does not start.
  Instant no_browser_until{};
  // Set by the serve role. Null means any target.
  std::function<void(const std::span<const TargetId>*, storage::TransactionId newest)> on_pages_changed;
};

WallTime wall_now();

Reaches reaches_of(const config::Settings& settings);

}  // namespace prerenderd
