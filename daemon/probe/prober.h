#pragma once

#include "daemon/node/batcher.h"
#include "storage/passes.h"
#include "storage/sources.h"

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

// Someone is waiting for a probe that is no part of a pass.
inline constexpr Duration kAsideTimeout = 3s;

// Sends probes and records what they find, in batches.
class Prober : public Role {
 public:
  explicit Prober(Node& node);

  // Asks a source whose turn has come, and records nothing. Nothing if its origin may not be asked now.
  Task<std::optional<Probe>> ask(storage::DueSource source, std::optional<Duration> timeout = std::nullopt);

  // Asks it, and queues the answer for recording. False if the probe failed.
  Task<bool> probe(storage::DueSource source, ProbeOptions options);

  // The same on the side share. False too if no turn comes within `patience`.
  Task<bool> probe_aside(storage::DueSource source, Duration patience);

  // False, and counted, if none comes within `patience` or the database cannot grant one.
  Task<bool> turn(std::string url, Share share, Duration patience);

  // True once every probe so far is recorded.
  Task<bool> flush() { return batch_.flush(Clock::now() + 10s); }

  // After the commit of a fan-out: tells caches and the trigger queue.
  void publish(const storage::FanOut& fan_out);

  Task<> run() override { return batch_.run(); }

  // Set by the drain. False if the queue is on another node.
  std::function<bool(std::span<const storage::Detection>)> submit;

 private:
  struct Pending {
    Probe probe;
    Instant sent_at{};
    ProbeOptions options;
    std::string renewal;  // the same for sources that one render would give new credentials
    void merge(Pending later);
  };

  Task<http::Fetched> send(const SourceIdentity& source, http::Fetch fetch);
  void note_failure(const Rule* rule, const std::string& url, const http::Fetched& fetched,
                    const std::string& why);
  Task<> record(const Batcher<SourceId, Pending>::Jobs& jobs);
  Task<> renew(SourceId source, std::string renewal);
  Task<> trigger_at_once(std::vector<TargetId> targets);

  Node& node_;
  std::size_t unflushed_ = 0;
  std::map<std::string, Instant> warn_again_at_;  // by rule
  std::map<std::string, Instant> renewing_until_;
  std::shared_ptr<const config::Settings> reaches_from_;
  Reaches reaches_;
  Batcher<SourceId, Pending> batch_;
};

}  // namespace prerenderd
