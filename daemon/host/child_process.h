#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace prerenderd {

struct Account {
  uid_t user = 0;
  gid_t group = 0;
};

struct Command {
  std::vector<std::string> arguments;  // the first is the program's path
  std::map<int, int> descriptors;      // the child's number to ours; 0, 1 and 2 default to /dev/null
  std::map<std::string, std::string> environment;  // added to ours, which loses its PRERENDERD_ variables
  std::filesystem::path directory;
  std::optional<Account> account;
  int signal_on_parent_death = 0;  // sent when the starting *thread* ends
  bool background = false;         // it yields the CPU to us, and its threads wait their turn when woken
};

// A child in a process group of its own. Destroying it kills the group and reaps the child.
class ChildProcess {
 public:
  // Throws std::system_error if there can be no child. One that cannot be executed exits with 127.
  explicit ChildProcess(const Command& command);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t id() const { return id_; }
  void signal(int number) const;
  void signal_group(int number) const;
  // The exit status, or 128 plus the signal; nothing if it still runs after `limit`.
  std::optional<int> wait(std::chrono::milliseconds limit) const;

 private:
  pid_t id_ = -1;
  int descriptor_ = -1;
};

// The first executable of that name on PATH. A name with a slash is taken as it is.
std::optional<std::filesystem::path> find_program(const std::string& name);

}  // namespace prerenderd
