#pragma once

#include <memory>
#include <string>

#include "daemon/node/node.h"

namespace prerenderd {

// The parts that the settings ask of this node, wired together.
class Roles {
 public:
  // Binds the listeners and finds the browser, or throws.
  explicit Roles(Node& node);
  ~Roles();

  void start();
  // Where it listens, and what to try.
  std::string greeting() const;
  // After Loop::stop(): lets work in flight finish until stop_timeout, then cuts it short.
  // False if some would not end even then.
  Task<bool> finish();
  Task<> join() { return running_.join(); }

 private:
  struct Parts;
  Node& node_;
  std::unique_ptr<Parts> parts_;
  TaskGroup running_;
};

}  // namespace prerenderd
