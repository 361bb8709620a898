#pragma once

#include "scheduler/target/event.h"
#include "storage/postgres/connection.h"

namespace prerenderd::storage {

// The one stream of events. Write them inside the transaction that makes them true: every change to what a
// request should get needs one.

void write_events(Connection& connection, std::span<const Event> events);
void touch_pages(Connection& connection, std::span<const TargetId> targets);
void touch_any_page(Connection& connection);

enum class TransactionId : std::int64_t { none = 0, unknown = INT64_MAX };

struct EventPosition {
  std::string snapshot;
  std::string life;  // of the server, within which no transaction id is used twice
};

struct TouchedPages {
  EventPosition position;  // to pass to the next call
  bool all = false;
  std::vector<TargetId> targets;
  TransactionId newest{};  // of those that touched them
};

// The pages of the events that were committed since `position`. With none, every page counts.
TouchedPages pages_touched_since(Connection& connection, const std::optional<EventPosition>& position);

}  // namespace prerenderd::storage
