#pragma once

#include <memory>
#include <set>
#include <vector>

#include "daemon/render/lessor.h"
#include "daemon/render/vetter.h"
#include "storage/results.h"

namespace prerenderd {

struct Finished {
  Lease lease;
  Render render;
};

// Takes results, from the built-in renderer and from outside workers alike, and stores them in batches.
class Completer : public Role {
 public:
  Completer(Node& node, Prober& prober, Lessor& lessor);

  // One verdict each, once they are stored. Nothing if the database did not take them in time.
  Task<std::optional<std::vector<storage::Verdict>>> complete(std::vector<Finished> finished);
  Task<> run() override;

 private:
  struct Entry {
    storage::Result result;
    std::string url;
    Instant expires_at{};
    storage::Verdict verdict;
    int tries = 0;
    bool stored = false;
  };
  struct Pending {
    std::shared_ptr<Entry> entry;
    void merge(const Pending& /*later*/) {}
  };

  Task<> store(const Batcher<std::uint64_t, Pending>::Jobs& jobs);
  Task<> store_alone(Entry& entry);
  Task<> store_together(std::vector<Entry*> entries);
  void report(const Entry& entry);
  void mention_other_origins(const Render& render);
  Task<> probe_after(TargetId target, SourceIdentity source, bool probed_before);

  Node& node_;
  Prober& prober_;
  Lessor& lessor_;
  Vetter vetter_;
  Batcher<std::uint64_t, Pending> batch_;
  std::uint64_t arrivals_ = 0;
  std::set<std::string> mentioned_origins_;
  TaskGroup after_probes_;
};

}  // namespace prerenderd
