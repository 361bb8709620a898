#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "scheduler/base/lru.h"
#include "scheduler/base/time.h"
#include "scheduler/render/capture.h"

namespace prerenderd {

inline constexpr std::size_t kMaxAssetBytes = 8UL << 20;

// On what terms a script or style sheet may be used again.
struct Reuse {
  Duration fresh_for{};  // without asking the origin
  Headers conditions;    // to ask with after that
};

// Nothing if a 200 answer with these headers must not be shared between renders.
std::optional<Reuse> reuse_of(std::string_view url, bool own, const Headers& response);

// Whether a deploy can change the asset and leave its URL as it is, as with /app.js. Its answer may yet
// say that it is immutable.
bool is_unversioned(std::string_view url, const Headers& response = {});

// An asset's headers for the browser, whose own cache then keeps it, and its compiled code, for exactly as
// long as it is fresh here.
Headers with_lifetime(Headers response, Duration fresh_for);

struct Asset {
  Headers headers;
  std::string body;  // in the form the browser takes it
  Reuse reuse;
};

// Scripts and style sheets, the only state that renders share. The least recently used go first.
class AssetCache {
 public:
  struct Found {
    std::shared_ptr<const Asset> asset;
    Duration fresh_for{};  // zero once the origin must be asked
  };

  explicit AssetCache(std::size_t max_bytes) : entries_(max_bytes), enabled_(max_bytes > 0) {}
  bool enabled() const { return enabled_; }

  Found find(const std::string& key, Instant now);
  // `asked` is when the origin was asked for it, or last confirmed it.
  void put(const std::string& key, std::shared_ptr<const Asset> asset, Instant asked);
  void erase(const std::string& key) { entries_.erase(key); }

 private:
  struct Entry {
    std::shared_ptr<const Asset> asset;
    Instant asked;
  };

  Lru<std::string, Entry> entries_;
  bool enabled_;
};

}  // namespace prerenderd
