#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scheduler/render/device.h"
#include "scheduler/serve/render_pace.h"
#include "scheduler/source/value_order.h"
#include "scheduler/target/body.h"
#include "scheduler/url/site.h"
#include "storage/events.h"
#include "storage/postgres/connection.h"

// What the serve role reads and writes.
namespace prerenderd::storage {

// A target's progress towards its next snapshot.
struct RenderState {
  bool leased = false;
  bool awaited = false;      // already ahead of all scheduled work
  bool backing_off = false;  // after a failure
  std::optional<WallTime> failed_at;
  std::optional<WallTime> rendered_at;
  std::optional<Duration> recent_render;  // how long it took, if one has just ended
};

struct StoredSnapshot {
  std::int64_t etag = 0;
  int status = 0;
  std::size_t html_bytes = 0;
  std::string headers;
  Body body;
  WallTime changed_at{};  // moves only with the content; zero if unknown
};

// One of a page's sources, as far as a check needs to know it.
struct WatchedSource {
  SourceId id{};
  Exposure exposure;
  bool failing = false;
  bool tripped = false;  // its rule's canary tripped, and it has not been probed since
  std::string origin;
};

struct StoredPage {
  bool not_html = false;
  bool outdated = false;
  bool withheld = false;
  Duration fresh_for{};  // negative once past its interval
  RenderState render;
  std::optional<StoredSnapshot> snapshot;
  std::vector<WatchedSource> sources;
  TransactionId horizon{};  // it shows all that the transactions before this one did
};

// Nothing if there is no such target. The body of a snapshot with the tag `held` is left out.
// A removed page, target or not, has a current snapshot with status 410.
std::optional<StoredPage> look_up_page(Connection& connection, const UrlKey& key, Device device,
                                       std::optional<std::int64_t> held);

// Puts the target ahead of all scheduled work.
void await_target(Connection& connection, TargetId target);
// Creates an unlisted target, ahead of all scheduled work but behind known pages that requests wait for.
// False if it exists.
bool discover_target(Connection& connection, const UrlKey& key);
Queueing queueing_of(Connection& connection, TargetId target);
// Counts no further than `limit`.
int count_unlisted(Connection& connection, int limit);

struct Demand {
  TargetId target{};
  int requests = 0;
  bool stale = false;  // it was served past its interval
};
void add_demand(Connection& connection, std::span<const Demand> demand);

}  // namespace prerenderd::storage
