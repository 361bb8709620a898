#pragma once

#include <map>

#include "daemon/node/batcher.h"
#include "daemon/serve/ask.h"
#include "daemon/serve/checks.h"
#include "daemon/serve/crawl_log.h"
#include "daemon/serve/from_origin.h"
#include "daemon/serve/renders.h"
#include "http/admission.h"
#include "scheduler/serve/budgets.h"

namespace prerenderd::serve {

// Takes a request for a page through memory, the gates, the database, a render and the fallback.
class Answers {
 public:
  Answers(Node& node, http::Admission& admission, Checks& checks, Refusals& refusals, Pages& pages,
          Renders& renders);

  // Every request comes here first. Nothing leads to later().
  std::optional<http::Response> now(const http::Request& request);
  Task<http::Response> later(const http::Request& request);

  Flusher& demand() { return demand_; }
  Flusher& crawls() { return crawls_.batch(); }

 private:
  struct Asked {
    int requests = 0;
    bool stale = false;
    void merge(const Asked& later) {
      requests += later.requests;
      stale = stale || later.stale;
    }
  };
  // One request on its way through later(). It holds a slot at one gate at a time.
  struct Visit {
    const http::Request& request;
    Ask ask;
    Found found;
    bool from_database = false;
    http::Gate gate{};
    std::optional<http::Slot> slot;
    std::optional<OriginAnswer> from_origin;
    Result result = Result::refused;
  };

  Task<http::Response> lead(Visit& visit);
  Task<bool> enter(Visit& visit, http::Gate gate);
  Task<bool> find(Visit& visit);
  Task<> check(Visit& visit);
  Task<http::Response> render(Visit& visit);
  Task<http::Response> give(Visit& visit, Result current);
  Task<OriginAnswer> fetch(Visit& visit);
  Task<http::Response> pass_through(Visit& visit);
  http::Response shed(const Visit& visit);
  http::Response from_snapshot(const http::Request& request, const Ask& ask, const Page& page,
                               Freshness answer, Result current);
  Task<> store(const Batcher<TargetId, Asked>::Jobs& jobs);

  Node& node_;
  std::map<std::string, FallbackBudget> fallbacks_;  // by origin
  http::Admission& admission_;
  Checks& checks_;
  Refusals& refusals_;
  Pages& pages_;
  Renders& renders_;
  AskReader reader_;
  Batcher<TargetId, Asked> demand_;
  CrawlLog crawls_;
  FormMaker inflating_;
  FormMaker converting_;
  std::array<metrics::Counter*, kResultNames.size()> results_{};
  metrics::Counter& memory_hits_;
  metrics::Counter& memory_misses_;
};

}  // namespace prerenderd::serve
