#include "daemon/node/node.h"

#include <random>

namespace prerenderd {
namespace {

std::int64_t random_id() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::int64_t>(1)(entropy);
}

}  // namespace

Node::Node(Loop& loop, metrics::Catalogue& metrics, config::Settings initial, const std::string& database_url)
    : loop(loop),
      metrics(metrics),
      settings(std::make_shared<const config::Settings>(std::move(initial))),
      id(random_id()),
      serving(loop, metrics, "serving", database_url, settings->database.serve_connections),
      database(loop, metrics, "background", database_url, settings->database.connections),
      control(loop, metrics, "background", database_url, 1),
      cpu(loop, std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 2, 8), 4096),
      client(loop),
      wakeups(loop, control, metrics, database_url, id),
      membership(*this),
      origins(*this),
      bodies(*this) {}

void Node::pages_changed(std::span<const TargetId> targets) {
  if (targets.empty()) return;
  if (on_pages_changed) on_pages_changed(&targets, storage::TransactionId::unknown);
  wakeups.announce(Topic::pages);
}

void Node::all_pages_changed() {
  if (on_pages_changed) on_pages_changed(nullptr, storage::TransactionId::unknown);
  wakeups.announce(Topic::pages);
}

Reaches reaches_of(const config::Settings& settings) {
  return {settings.probed_origins(), settings.site.origins, settings.probe.other_origins};
}

WallTime wall_now() {
  return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
}

}  // namespace prerenderd
