#pragma once

#include "daemon/node/batcher.h"
#include "daemon/serve/ask.h"
#include "storage/crawls.h"

namespace prerenderd::serve {

// Records what crawlers got, in batches.
class CrawlLog {
 public:
  explicit CrawlLog(Node& node);

  // Takes the URL out of `ask`. It ignores other clients, and requests that named no page of a site.
  void add(Ask& ask, int status, Result result);
  Flusher& batch() { return batch_; }

 private:
  using Batch = Batcher<std::uint64_t, storage::Crawl>;
  Task<> store(const Batch::Jobs& jobs);

  Node& node_;
  Batch batch_;
  std::uint64_t serial_ = 0;
};

}  // namespace prerenderd::serve
