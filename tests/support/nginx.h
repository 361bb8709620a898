#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "daemon/host/child_process.h"

namespace prerenderd::test {

// One nginx process in `directory`, which relative paths refer to. `http` is the inside of its http block,
// and must listen on `port` of loopback. Throws, with nginx's log, if it does not come up.
class Nginx {
 public:
  Nginx(const std::filesystem::path& directory, int port, const std::string& http);

  pid_t id() const { return process_->id(); }

 private:
  std::optional<ChildProcess> process_;
};

// Throws if the process ends, or takes a minute, before the loopback port accepts connections.
void wait_until_listening(const ChildProcess& process, int port);

}  // namespace prerenderd::test
