#pragma once

#include <nlohmann/json_fwd.hpp>

#include "scheduler/pacing/delivery.h"
#include "scheduler/target/event.h"
#include "storage/postgres/connection.h"

// The events that are told to others: by polling, by the webhook and by IndexNow. An event is marked as sent
// only after its receiver has answered, so each goes out at least once.
namespace prerenderd::storage {

// write_events calls it, after the snapshots are written.
void add_to_feed(Connection& connection, const Event& event);

// `events` after the id, oldest first, and `next`, to pass as `after`.
nlohmann::json list_events(Connection& connection, std::optional<SiteId> site, std::int64_t after, int limit);
// When one page changed, was rendered, was announced and was fetched, oldest first.
nlohmann::json timeline_of(Connection& connection, TargetId target);

// One call to make. Taking it keeps other nodes off its channel for kChannelLease.
struct Announcement {
  std::string channel;
  int failures = 0;                // in a row, before this call
  std::vector<std::int64_t> keys;  // of its rows in the feed
  std::vector<std::string> items;  // URLs for IndexNow; events as JSON, all of one type, for the webhook
};
inline constexpr Duration kChannelLease = 30s;

// Nothing if there is nothing to send, or it is not yet time. After a failure, the webhook gets the same
// events.
std::optional<Announcement> take_for_webhook(Connection& connection);
std::optional<Announcement> take_for_indexnow(Connection& connection, SiteId site, const std::string& origin);
// `failure` is empty if it was sent. No call follows on the channel within `wait`.
void settle(Connection& connection, const Announcement& announcement, Delivery delivery,
            const std::string& failure, Duration wait);

struct Expired {
  std::size_t events = 0;
  std::size_t unsent_to_indexnow = 0;
  std::size_t unsent_to_webhook = 0;
};
// Deletes some events that have served their time. Only `indexnow_sites` count towards what IndexNow missed.
Expired expire_feed(Connection& connection, std::span<const SiteId> indexnow_sites);

}  // namespace prerenderd::storage
