#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "daemon/host/child_process.h"

namespace prerenderd::chromium {

// `setting` is render.browser. Throws std::runtime_error, saying what to do, if there is no browser.
std::filesystem::path find_browser(const std::string& setting);

// Chromium's process group and its profile folder.
class Process {
 public:
  // `socket` becomes the browser's end of the DevTools pipe. Call it on the loop's thread: the group is
  // killed when the starting thread ends.
  Process(const std::filesystem::path& program, std::filesystem::path profile, bool sandbox, int socket);

  struct Weight {
    std::size_t bytes = 0;           // of all but the heavy pages
    std::vector<pid_t> heavy_pages;  // the processes of pages that use more than they may
  };

  // These block. stop() waits that long for the browser to leave by itself, then ends and reaps the group
  // and removes the profile. It returns the browser's last words.
  Weight weigh(std::size_t most_for_a_page) const;
  std::string stop(std::chrono::milliseconds grace);

  void kill() const;
  void kill_member(pid_t member) const;

 private:
  std::filesystem::path profile_;
  std::optional<ChildProcess> child_;
  pid_t group_ = 0;
};

}  // namespace prerenderd::chromium
