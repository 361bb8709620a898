#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/server.h"
#include "storage/serving.h"

namespace prerenderd::serve {

// The values of X-Prerenderd-Cache, and then of the `result` label alone.
enum class Result { hit, stale, rendered, origin, refused };
inline constexpr std::array<std::string_view, 5> kResultNames{"hit", "stale", "rendered", "origin",
                                                              "refused"};

// A snapshot as it goes on the wire. Answers share it, and never copy the body.
class Snapshot {
 public:
  explicit Snapshot(storage::StoredSnapshot stored);

  std::int64_t tag() const { return tag_; }
  std::size_t bytes() const;
  // Whether answer() can serve this request. If not, it needs inflated().
  bool ready_for(const http::Request& request) const;
  // A copy that also holds the HTML uncompressed. Heavy. Throws if the stored body is damaged.
  std::shared_ptr<const Snapshot> inflated() const;

  static http::Response answer(std::shared_ptr<const Snapshot> self, const http::Request& request,
                               Result result);

 private:
  bool not_modified(const http::Request& request) const;

  std::int64_t tag_;
  int status_;
  std::size_t html_bytes_;
  std::string etag_;
  std::string head_;  // of a gzip hit; other answers leave out its first or last line
  std::string packed_;
  std::optional<std::string> plain_;
};

}  // namespace prerenderd::serve
