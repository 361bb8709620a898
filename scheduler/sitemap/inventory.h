#pragma once

#include <cstdint>
#include <vector>

#include "scheduler/base/ids.h"
#include "scheduler/sitemap/lastmod.h"

namespace prerenderd::sitemap {

// A target's row when the walk began. The numbers are what storage reads.
enum class Standing : std::uint8_t {
  absent = 0,
  listed = 1,
  unlisted = 2,
  discovered = 3,  // unlisted, and still waiting for its first render
};

// Every target of the site, as one walk sees it. Ids are hashes already, so a flat table of 16 bytes a
// slot does what std::unordered_map would in a third of the memory.
class Inventory {
 public:
  struct Entry {
    TargetId id{};
    Lastmod lastmod = kNoLastmod;  // the latest that any sitemap gave before this walk
    Standing standing = Standing::absent;
    bool seen = false;  // a sitemap lists it in this walk
    bool held = false;
    bool used = false;
  };

  // Adds the id if need be. The reference lives until the next addition.
  Entry& operator[](TargetId id);
  Entry* find(TargetId id);
  std::size_t size() const { return size_; }
  // Unused ones are absent and not seen.
  const std::vector<Entry>& slots() const { return slots_; }

 private:
  Entry& slot(TargetId id);

  std::vector<Entry> slots_ = std::vector<Entry>(64);
  std::size_t size_ = 0;
};

}  // namespace prerenderd::sitemap
