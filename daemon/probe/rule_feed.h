#pragma once

#include <string>

#include "daemon/probe/pass.h"

namespace prerenderd {

// A rule's sources in the order of their ids, which are hashes: the first few are a stable random sample.
class RuleFeed : public Feed {
 public:
  struct Scope {
    std::size_t count = SIZE_MAX;
    std::optional<WallTime> unless_probed_since;
    std::shared_ptr<Tally> tally;
  };
  RuleFeed(Node& node, std::string rule, Scope scope)
      : node_(node), rule_(std::move(rule)), scope_(std::move(scope)) {}

  Task<std::optional<std::vector<storage::DueSource>>> next(std::size_t limit) override {
    auto sources = co_await node_.database.run([&](storage::Connection& db) {
      return storage::sources_of_rule(db, rule_, after_, std::min(limit, scope_.count));
    });
    if (sources.empty()) co_return std::nullopt;
    scope_.count -= sources.size();
    after_ = sources.back().identity.id;
    if (const auto since = scope_.unless_probed_since) {
      std::erase_if(sources, [&](const storage::DueSource& source) { return source.probed_at >= since; });
    }
    co_return sources;
  }
  ProbeOptions options_for(const storage::DueSource& /*source*/) override { return {.tally = scope_.tally}; }

 private:
  Node& node_;
  std::string rule_;
  Scope scope_;
  SourceId after_{INT64_MIN};
};

}  // namespace prerenderd
