#pragma once

#include <array>
#include <variant>

#include "daemon/serve/refusals.h"
#include "daemon/serve/snapshot.h"
#include "scheduler/serve/agent.h"

namespace prerenderd::serve {

// A request for a page, as understood.
struct Ask {
  metrics::Counter* crawler = nullptr;  // its series of crawler_requests_total; null for any other client
  std::string_view crawler_name;
  Device device{};
  std::optional<Refusal> refusal;
  UrlKey key;             // after a refusal, `url` is what may be logged
  bool excluded = false;  // a route keeps the page from being a target
  Form form{};
  bool follows_redirects = false;  // the client will not pass a redirect on to the crawler
};

class AskReader {
 public:
  explicit AskReader(Node& node) : node_(node) {}

  Ask read(const http::Request& request);

 private:
  struct Seen {
    std::string user_agent;
    metrics::Counter* crawler = nullptr;
    std::string_view crawler_name;
    Device device{};
  };
  const Seen& agent_of(std::string_view user_agent);

  Node& node_;
  // A few user agents make most requests, and searching one for a hundred names is the dearest step of a hit.
  std::array<Seen, 256> seen_;
};

}  // namespace prerenderd::serve
