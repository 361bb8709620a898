#include "support/wait.h"

#include <algorithm>
#include <thread>

namespace prerenderd::test {

bool eventually(const std::function<bool()>& happened, std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (std::chrono::milliseconds gap = 2ms; !happened(); gap = std::min(2 * gap, 50ms)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(gap);
  }
  return true;
}

}  // namespace prerenderd::test
