#pragma once

#include "daemon/render/claims.h"
#include "daemon/render/trials.h"
#include "storage/links.h"
#include "storage/targets.h"

namespace prerenderd {

struct Finished {
  Lease lease;
  Render render;
};

// Takes results, from the built-in renderer and from outside workers alike, and stores them in batches.
class Completer : public Role {
 public:
  Completer(Node& node, Prober& prober, Claims& claims);

  // One verdict each, once they are stored. Nothing if the database or the store did not take them in time.
  // Only a renderer that can leave a request out has `trials`.
  Task<std::optional<std::vector<Verdict>>> complete(std::vector<Finished> finished,
                                                     Trials* trials = nullptr);

  Task<> run() override;

 private:
  struct Entry {
    Result result;
    Instant expires_at{};
    SiteId site{};
    Verdict verdict;
    int tries = 0;
    bool stored = false;
  };

  struct KnownLinkRules : storage::LinkRules {
    Instant good_until{};
  };

  struct Pending {
    std::shared_ptr<Entry> entry;
    void merge(const Pending& /*later*/) {}
  };

  Task<std::vector<Result>> prepare(const config::Settings& settings,
                                    std::span<const Finished* const> finished, Trials* trials);
  Task<bool> write_bodies(std::span<const std::shared_ptr<Entry>> entries, Instant deadline);
  Task<bool> follows_links(SiteId site);
  Task<> add_links(const Entry& entry);
  Task<> store(const Batcher<std::uint64_t, Pending>::Jobs& jobs);
  Task<> store_alone(Entry& entry);
  // The entries are of one site.
  Task<> store_together(std::span<Entry* const> entries);
  void report(const Entry& entry);
  void follow_up(const Entry& entry);
  Task<> probe_after(TargetId target, SourceIdentity source, bool probed_before);
  Task<> repeat(SourceId source, ShapeId shape);

  Node& node_;
  Prober& prober_;
  Claims& claims_;
  Batcher<std::uint64_t, Pending> batch_;
  std::uint64_t arrivals_ = 0;
  std::map<SiteId, KnownLinkRules> link_rules_;
  std::set<ShapeId> repeated_shapes_;
  std::set<SourceId> repeating_;
  TaskGroup probes_;
};

}  // namespace prerenderd
