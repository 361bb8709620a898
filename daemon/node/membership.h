#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "config/settings.h"
#include "http/loop.h"
#include "scheduler/base/time.h"

namespace prerenderd {

struct Node;

// The roles that one node of a cluster holds at a time.
enum class Singleton { ingest, probe };

// The heartbeat: says that this node lives, keeps or takes singleton roles, and reads cluster-wide switches.
class Membership {
 public:
  explicit Membership(Node& node) : node_(node) {}

  // False once the node is stopping, or as soon as the lease row may have lapsed, even if the database cannot
  // be asked. Check it between steps of long work. Gaining a role wakes its topic.
  bool leads(Singleton role) const;
  bool paused() const { return paused_; }
  bool database_up() const { return database_up_; }
  int live_nodes() const { return live_nodes_; }
  // Until the pass that the trip started has ended.
  bool canary_tripped() const { return canary_tripped_; }
  // The origin has asked that nothing be rendered until then.
  Instant claims_resume_at() const { return claims_resume_at_; }

  Task<> beat();
  Task<> run();
  // Call it every second or so: a heartbeat that hangs cannot itself say that the database is down.
  void check();
  // Gives the singleton roles up, so that another node need not wait for them to lapse.
  Task<> leave();

 private:
  void lose_database(std::string_view cause);

  Node& node_;
  std::shared_ptr<const config::Settings> registered_;  // whose sites the database knows
  Instant answered_at_{};
  std::array<Instant, 2> leads_until_{};
  bool paused_ = false;
  bool database_up_ = false;
  bool warned_of_database_ = false;
  bool warned_of_notifications_ = false;
  int live_nodes_ = 1;
  bool canary_tripped_ = false;
  Instant claims_resume_at_{};
};

}  // namespace prerenderd
