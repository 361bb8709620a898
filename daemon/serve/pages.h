#pragma once

#include <deque>
#include <map>

#include "daemon/node/poller.h"
#include "daemon/serve/snapshot.h"
#include "daemon/serve/timed_database.h"
#include "scheduler/base/lru.h"
#include "scheduler/target/freshness.h"
#include "storage/events.h"

namespace prerenderd::serve {

struct PageId {
  TargetId target{};
  Device device{};

  auto operator<=>(const PageId&) const = default;
};

struct Page {
  PageFacts facts;
  std::shared_ptr<const Snapshot> snapshot;
};

struct Found {
  Page page;
  std::optional<storage::RenderState> render;  // nothing if there is no such target
  std::vector<SourceId> to_check;              // what a check would probe now
  bool overtaken = false;                      // it changed while it was being read
};

// Pages from memory and from the database. Memory follows every node's changes.
class Pages {
 public:
  Pages(Node& node, TimedDatabase& database);

  // Null unless the page is in memory and no change to it is known. Valid until the next co_await.
  const Page* in_memory(const UrlKey& key, Device device, Instant now);
  // Reads the page and keeps it in memory. Nothing if the database or the store does not answer.
  Task<std::optional<Found>> look_up(UrlKey key, Device device);
  // Replaces a snapshot with a copy that holds one more form.
  void keep(PageId id, std::shared_ptr<const Snapshot> fuller);

  void postpone_check(PageId id, Duration span);

  // Null means any target. A page that was read after `newest` had ended is left as it is: the events also
  // tell of this node's own changes, which it has mostly read by then.
  void changed(const std::span<const TargetId>* targets, storage::TransactionId newest);
  Task<> follow_changes();
  // Reads changed pages again before a crawler asks, so that memory can answer if the database goes down.
  Task<> recheck();
  void stop() { to_recheck_grew_.notify(); }

 private:
  struct Entry {
    std::string url;
    Page page;
    Instant recheck_at{};  // max while it is in to_recheck_
    bool changed = false;
    storage::TransactionId horizon{};
  };
  struct Hash {
    std::size_t operator()(PageId id) const {
      return static_cast<std::size_t>(id.target) + static_cast<std::size_t>(id.device);
    }
  };
  class Reading;

  Task<bool> read_body(std::optional<storage::StoredPage>& page);
  void put(PageId id, Entry entry);
  void queue_recheck(PageId id, Entry& entry);
  Task<Polled> poll_changes();

  Node& node_;
  TimedDatabase& database_;
  Lru<PageId, Entry, Hash> memory_;
  std::multimap<TargetId, Reading*> readings_;
  std::deque<PageId> to_recheck_;
  Signal to_recheck_grew_;
  std::optional<storage::EventPosition> position_;
  WallTime polled_at_{};
};

}  // namespace prerenderd::serve
