#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/server.h"
#include "http/worker_pool.h"
#include "storage/serving.h"

namespace prerenderd::serve {

// The values of X-Prerenderd-Cache, and then of the `result` label alone.
enum class Result { hit, stale, rendered, origin, refused };
inline constexpr std::array<std::string_view, 5> kResultNames{"hit", "stale", "rendered", "origin",
                                                              "refused"};

// How a client wants a page. The first is stored, and the others are made from it when they are asked for.
enum class Form { gzip, plain, markdown };

// A snapshot as it goes on the wire. Answers share it, and never copy the body.
class Snapshot {
 public:
  explicit Snapshot(storage::StoredSnapshot stored);
  // The snapshot for a row, whose body is left out if it has the tag of `held`.
  static std::shared_ptr<const Snapshot> of(storage::StoredSnapshot stored,
                                            std::shared_ptr<const Snapshot> held);

  std::int64_t tag() const { return stored_.etag; }
  WallTime changed_at() const { return stored_.changed_at; }
  std::size_t bytes() const;
  // Whether answer() can serve this request. If not, it needs with().
  bool ready_for(const http::Request& request, Form form) const;
  // A copy that also holds `form` of the page at `url`. Heavy. Throws if the stored body is damaged.
  std::shared_ptr<const Snapshot> with(Form form, std::string_view url) const;

  // No cache may keep a `fallback`.
  static http::Response answer(std::shared_ptr<const Snapshot> self, const http::Request& request, Form form,
                               Result result, bool fallback);

 private:
  // HTML or Markdown.
  struct Text {
    std::string etag;
    std::string head;  // of a gzip hit; other answers leave out its first line or its last ones
    std::optional<std::string> plain;
  };

  Text describe(Form form, std::string_view more_lines = {}) const;
  bool not_modified(const http::Request& request, Form form) const;

  storage::StoredSnapshot stored_;
  Text html_;
  Text markdown_;  // empty until it is made
};

// Makes one form of snapshots on a thread of its own, so that it never queues behind other work.
class FormMaker {
 public:
  FormMaker(Loop& loop, Form form, std::size_t max_pending) : form_(form), thread_(loop, 1, max_pending) {}

  // Requests for one page that wait in a row share the work.
  Task<std::shared_ptr<const Snapshot>> add_to(std::shared_ptr<const Snapshot> snapshot, std::string url);

 private:
  Form form_;
  // Only the thread touches these two.
  std::weak_ptr<const Snapshot> last_given_;
  std::weak_ptr<const Snapshot> last_made_;
  WorkerPool thread_;
};

}  // namespace prerenderd::serve
