#pragma once

#include <filesystem>

namespace prerenderd {

// Creates state_dir and holds it for this process. The kernel lets go however the process ends.
class StateLock {
 public:
  // Throws std::runtime_error if another process holds it.
  explicit StateLock(const std::filesystem::path& state_dir);
  StateLock(const StateLock&) = delete;
  StateLock& operator=(const StateLock&) = delete;
  ~StateLock();

 private:
  int descriptor_ = -1;
};

}  // namespace prerenderd
