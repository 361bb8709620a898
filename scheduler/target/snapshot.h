#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "scheduler/base/time.h"
#include "scheduler/render/capture.h"

// Which captures become snapshots, and when a failed target is tried again.
namespace prerenderd {

// What is compared between a stored snapshot and a new one.
struct SnapshotFacts {
  Device device = Device::desktop;
  int status = 200;
  std::int64_t etag = 0;
  std::int64_t text_hash = 0;
  int text_bytes = 0;
  std::optional<int> shrunk_to;
  std::int64_t content_hash = 0;  // as the etag, but blind to tokens, ids and classes
};

struct Snapshot {
  SnapshotFacts facts;
  std::string headers;  // "name: value\r\n" lines
  std::size_t html_bytes = 0;
  std::string body;  // gzip; empty if the HTML is
};

// One snapshot for each of `devices`, or why the render must not be stored. Compresses, so it is heavy.
std::variant<std::vector<Snapshot>, RenderFailure> make_snapshots(const Render& render,
                                                                  std::span<const Device> devices);

// True if the page lost most of its text, and the render before this one did not show the same.
bool shrank_unconfirmed(const SnapshotFacts& stored, const SnapshotFacts& fresh);

// How many renders in a row are rejected before a page is believed to have lost its data: five minutes'
// worth.
inline constexpr int kRendersToBelieveGone = 6;

// The same for a page that changed after one of its sources failed: six hours, five minutes or five seconds,
// by whether something else changed it.
enum class OtherCause { none, possible, likely };
constexpr int renders_to_believe(OtherCause cause) {
  return cause == OtherCause::none ? 12 : cause == OtherCause::possible ? 6 : 1;
}

// `attempts` counts the one that failed. An outage of the origin is no fault of the page, so its pages
// come back within minutes.
Duration retry_delay(int attempts, RenderFailure::Kind kind, Duration routine_interval);

}  // namespace prerenderd
