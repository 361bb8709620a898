#pragma once

#include "http/loop.h"

namespace prerenderd {

// A part of the daemon with a life of its own. Its constructor may throw to refuse start-up.
class Role {
 public:
  virtual ~Role() = default;

  // Runs until Loop::stopping(), and returns once its work in flight has ended.
  virtual Task<> run() = 0;
  // stop_timeout has passed: cut that work short. Outbound requests are aborted at the same time.
  virtual Task<> abort() { co_return; }
};

}  // namespace prerenderd
