#pragma once

#include <functional>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>

#include "daemon/ingest/download.h"
#include "daemon/node/node.h"
#include "scheduler/sitemap/document.h"

namespace prerenderd {

struct WalkCut : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws WalkCut if this node is stopping, or may have lost the role.
void require_walker(const Node& node);

// A walk's requests: within the origin's rate limit, and to public hosts unless they are configured.
class Fetcher {
 public:
  // The validators to send to a URL.
  using Conditions = std::function<sitemap::Validators(const std::string& url)>;

  Fetcher(Node& node, std::shared_ptr<const config::Settings> settings);

  // Throws WalkCut.
  Task<Download> get(std::string url, Conditions conditions);

 private:
  Task<http::Fetched> ask(std::string url, http::Headers cookies, sitemap::Validators validators);

  Node& node_;
  std::shared_ptr<const config::Settings> settings_;
  std::set<std::string> configured_;
  std::map<std::string, int> unanswered_;  // requests in a row, by origin
};

}  // namespace prerenderd
