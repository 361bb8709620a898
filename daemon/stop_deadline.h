#pragma once

#include <thread>

#include "scheduler/base/time.h"

namespace prerenderd {

// Ends the process with status 1 unless it is destroyed within `limit`. A thread that waits for a frozen
// database can be neither interrupted nor joined, and nothing is lost by leaving it.
class StopDeadline {
 public:
  explicit StopDeadline(Duration limit);

 private:
  std::jthread watcher_;
};

}  // namespace prerenderd
