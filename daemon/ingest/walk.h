#pragma once

#include <memory>
#include <string>

#include "daemon/ingest/fetcher.h"
#include "daemon/ingest/writer.h"
#include "scheduler/sitemap/frontier.h"

namespace prerenderd {

// One read of all of a site's sitemaps.
class Walk {
 public:
  Walk(Node& node, std::shared_ptr<const config::Settings> settings, storage::WalkNumber number);

  // Throws WalkCut, or what Database::run throws. Whatever was stored by then is safe to walk over again.
  Task<storage::WalkEnd> run();
  const storage::WalkCounts& counts() const { return writer_.counts(); }

 private:
  Task<> read_site();
  Task<> discover(std::string origin);
  Task<> visit(sitemap::Frontier::Next next);
  Task<> read(Download download, sitemap::Frontier::Next next, bool conditional);
  Task<> accept(sitemap::Document& document, int depth);
  Task<> compare();
  Task<> settle_links();
  void missing(const sitemap::Frontier::Next& next, const std::string& cause);
  void problem(const std::string& url, const std::string& cause);
  sitemap::Outcome outcome() const;

  Node& node_;
  std::shared_ptr<const config::Settings> settings_;
  Fetcher fetcher_;
  WalkWriter writer_;
  sitemap::Frontier frontier_;
  sitemap::Inventory inventory_;
  sitemap::Documents documents_;
  storage::WalkEnd end_;
  std::string no_sitemap_;     // what became of a guess
  std::string unread_robots_;  // one that was refused, or was a web page
  std::vector<std::string> robots_rules_;
  bool robots_failed_ = false;
  std::size_t problems_ = 0;
  std::size_t accepted_ = 0;
};

}  // namespace prerenderd
