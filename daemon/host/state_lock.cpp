#include "daemon/host/state_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <stdexcept>

namespace prerenderd {

StateLock::StateLock(const std::filesystem::path& state_dir) {
  std::error_code failure;
  if (std::filesystem::create_directories(state_dir, failure)) {
    std::filesystem::permissions(state_dir, static_cast<std::filesystem::perms>(0711));
  }
  descriptor_ = open((state_dir / "lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600);
  if (descriptor_ < 0) {
    throw std::runtime_error(fmt::format("cannot use state_dir {}: {}", state_dir.string(),
                                         failure ? failure.message() : std::strerror(errno)));
  }
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    close(descriptor_);
    throw std::runtime_error(
        fmt::format("state_dir {} is in use by another prerenderd: stop it, or set another state_dir",
                    state_dir.string()));
  }
}

StateLock::~StateLock() {
  close(descriptor_);
}

}  // namespace prerenderd
