#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "scheduler/render/capture.h"
#include "scheduler/source/inputs.h"
#include "scheduler/target/body.h"

namespace prerenderd {

// Which captures become snapshots, and the facts by which two snapshots are compared.

// What a page says, in brief. Words with digits are left out, as prices, times and request ids are.
struct Look {
  std::int64_t title = 0;  // hashes; 0 if there is none
  std::int64_t heading = 0;
  std::vector<std::uint32_t> words;  // the lowest hashes of its words, which are a sample of them

  bool operator==(const Look&) const = default;
};

// About the share of their words that two pages have in common.
double resemblance(const Look& one, const Look& other);

// Bits for what search engines read. The numbers are stored.
namespace mark {
inline constexpr int kTitle = 1;
inline constexpr int kCanonical = 2;
inline constexpr int kJsonLd = 4;
inline constexpr int kNoindex = 8;
}  // namespace mark

struct SnapshotFacts {
  Device device = Device::desktop;
  int status = 200;
  std::int64_t etag = 0;
  std::int64_t text_hash = 0;
  int text_bytes = 0;
  std::int64_t content_hash = 0;  // of what crawlers read: not of asset names, tokens, ids or classes
  std::int64_t gist = 0;          // the same, whatever the order, and without times such as "3 hours ago"
  int marks = 0;
  Look look;

  // Where it came from.
  RouteId route{};
  std::vector<Gap> gaps;
  bool unexplained = false;  // it differs from the one before, and no source accounts for that

  bool operator==(const SnapshotFacts&) const = default;
};

struct Snapshot {
  SnapshotFacts facts;
  std::string headers;  // "name: value\r\n" lines
  std::size_t html_bytes = 0;
  Body body;
  bool shell_title = false;  // the app left the title that its shell came with
};

SnapshotFacts facts_of(Device device, int status, std::string_view headers, std::string_view html);

// The facts of the same page, given as 404.
SnapshotFacts as_not_found(SnapshotFacts facts);

// One snapshot for each of `devices`, or why the render must not be stored. Compresses, so it is heavy.
std::variant<std::vector<Snapshot>, RenderFailure> make_snapshots(const Render& render,
                                                                  std::span<const Device> devices);

// What an app shows for an address that it does not know, although it answers 200.
class NotFoundPage {
 public:
  // From renders of a made-up address and of the home page. Nothing if they prove no such page.
  static std::optional<NotFoundPage> learn(std::string_view made_up_url, const Render& made_up,
                                           const Render& home);

  bool matches(std::string_view url, std::string_view html) const;

 private:
  std::string segment_;  // of the made-up address, which the text may repeat
  std::string text_;
  std::string tags_;
};

}  // namespace prerenderd
