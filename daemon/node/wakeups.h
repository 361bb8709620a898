#pragma once

#include <array>
#include <string>
#include <thread>

#include "daemon/node/database.h"
#include "http/loop.h"

namespace prerenderd {

// What there may be news about.
enum class Topic {
  ingest,   // a walk was requested
  probe,    // there are new targets to probe
  trigger,  // the backlog grew
  render,   // a target became due
  pages,    // there are new events
  cluster,  // pause, canary trips, or a singleton role was given up
};

// Wake-ups: at once within the process, and by rate-limited notifications between processes.
// They only cut latency. Correctness rests on polling.
class Wakeups {
 public:
  Wakeups(Loop& loop, Database& database, metrics::Catalogue& metrics, std::string url, std::int64_t node_id);
  ~Wakeups();

  Signal& signal(Topic topic) { return topics_.at(static_cast<std::size_t>(topic)).signal; }
  // Call after the commit. Wakes this node and the others.
  void announce(Topic topic);
  void wake_all();

  void start();
  Task<> stop();
  // Whether this node's own test notification came back; nothing until that is known.
  std::optional<bool> working() const { return working_; }

 private:
  struct State {
    Signal signal;
    bool unsent = false;
  };

  void listen();
  void receive(const std::string& payload);
  void set_working(bool working);
  Task<> self_test();
  Task<> send_notifications();

  Loop& loop_;
  Database& database_;
  metrics::Gauge& working_gauge_;
  std::string url_;
  std::string node_;
  std::array<State, 6> topics_;
  std::optional<bool> working_;
  Signal tested_;
  bool sending_ = false;
  int stop_descriptor_;
  TaskGroup tasks_;
  std::thread listener_;
};

}  // namespace prerenderd
