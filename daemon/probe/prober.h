#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "daemon/node/batcher.h"
#include "storage/passes.h"
#include "storage/probes.h"

namespace prerenderd {

struct Tally {
  int compared = 0;
  int changed = 0;
};

struct ProbeOptions {
  // For a canary: counts the outcomes, and its changes trigger inline, past the queue.
  std::shared_ptr<Tally> tally;
  decltype(storage::ProbeRecord::reschedule) reschedule;
  std::optional<Duration> timeout;  // if shorter than probe.timeout
};

// Sends probes and records what they find, in batches.
class Prober : public Role {
 public:
  explicit Prober(Node& node);

  // Asks a source whose turn has come, and records nothing.
  Task<Probe> ask(storage::DueSource source, std::optional<Duration> timeout = std::nullopt);
  // Asks it, and queues the answer for recording. False if the probe failed.
  Task<bool> probe(storage::DueSource source, ProbeOptions options);
  // The same on the side share. False too if no turn comes within `patience`.
  Task<bool> probe_aside(SourceIdentity source, Duration patience);
  // False, and counted, if none comes within `patience` or the database cannot grant one.
  Task<bool> side_turn(std::string url, Duration patience);
  // True once every probe so far is recorded.
  Task<bool> flush() { return batch_.flush(Clock::now() + 10s); }

  // After the commit of a spread: tells caches and the trigger queue.
  void publish(const storage::Spread& spread);
  Task<> run() override { return batch_.run(); }

  // Set by the drain. False if the queue is on another node.
  std::function<bool(std::span<const storage::Detection>)> submit;

 private:
  struct Pending {
    Probe probe;
    Instant sent_at{};
    ProbeOptions options;
    void merge(Pending later);
  };
  Task<> record(const Batcher<SourceId, Pending>::Jobs& jobs);

  Node& node_;
  std::size_t unflushed_ = 0;
  std::map<std::string, Instant> warn_again_at_;  // by rule
  Batcher<SourceId, Pending> batch_;
};

}  // namespace prerenderd
