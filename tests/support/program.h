#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/host/child_process.h"

namespace prerenderd::test {

// A temporary folder that other users may pass through.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& path() const { return path_; }
  std::string write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

// A running program, found on PATH, whose output is kept. It is killed when this is destroyed.
class Program {
 public:
  explicit Program(std::vector<std::string> arguments, std::map<std::string, std::string> environment = {});

  const ChildProcess& process() const { return *process_; }
  std::string out() const { return read_file(scratch_.path() / "out"); }
  std::string err() const { return read_file(scratch_.path() / "err"); }
  // The exit status, or -1 if it will not end.
  int wait() const;

 private:
  Scratch scratch_;
  std::unique_ptr<ChildProcess> process_;
};

// Live processes whose command line holds `text`.
std::vector<pid_t> processes_naming(const std::string& text);
// Its peak resident memory.
double peak_mebibytes(pid_t process);
double cpu_seconds(pid_t process);

}  // namespace prerenderd::test
