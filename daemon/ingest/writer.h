#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "daemon/node/node.h"
#include "scheduler/sitemap/intake.h"
#include "storage/walks.h"

namespace prerenderd {

// A walk's writes, in order. One runs behind the walk, so that storing overlaps fetching and parsing.
// Each call waits for the write before it, and throws what that threw. Documents must outlive their write.
class WalkWriter {
 public:
  WalkWriter(Node& node, std::shared_ptr<const config::Settings> settings, storage::WalkNumber walk);

  Task<> list(std::vector<sitemap::Listing> listings);
  Task<> store(const sitemap::Document& document, sitemap::Changes changes);
  Task<> forget(const sitemap::Document& document);
  Task<> unlist(std::vector<TargetId> targets);
  Task<> count(storage::WalkCounts more, std::size_t sitemaps_left);
  // Must end before this is destroyed.
  Task<> flush();

  // After flush().
  const storage::WalkCounts& counts() const { return counts_; }

 private:
  using Write = std::function<void(storage::Connection&)>;
  Task<> push(Write write, std::vector<Topic> news = {});
  Task<> run(Write write, std::vector<Topic> news);
  Task<> follow(std::vector<sitemap::Page> moved);

  Node& node_;
  std::shared_ptr<const config::Settings> settings_;
  storage::WalkNumber walk_;
  TaskGroup running_;
  std::exception_ptr failure_;
  // Of the thread that writes.
  storage::WalkCounts counts_;
};

}  // namespace prerenderd
