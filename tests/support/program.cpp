#include "support/program.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

namespace prerenderd::test {

namespace fs = std::filesystem;

Scratch::Scratch() {
  std::string name = fs::temp_directory_path() / "prerenderd-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
  fs::permissions(path_, static_cast<fs::perms>(0755));
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& text) const {
  fs::create_directories((path_ / name).parent_path());
  // By rename, so that a server never reads half a file.
  std::ofstream(path_ / (name + ".new"), std::ios::binary) << text;
  fs::rename(path_ / (name + ".new"), path_ / name);
  return path_ / name;
}

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

Program::Program(std::vector<std::string> arguments, std::map<std::string, std::string> environment) {
  const auto found = find_program(arguments.at(0));
  if (!found) throw std::runtime_error(arguments[0] + " is not installed");
  arguments[0] = *found;
  const int out = creat((scratch_.path() / "out").c_str(), 0644);
  const int err = creat((scratch_.path() / "err").c_str(), 0644);
  process_ = std::make_unique<ChildProcess>(Command{.arguments = std::move(arguments),
                                                    .descriptors = {{1, out}, {2, err}},
                                                    .environment = std::move(environment),
                                                    .signal_on_parent_death = SIGTERM});
  close(out);
  close(err);
}

int Program::wait() const {
  return process_->wait(std::chrono::minutes(3)).value_or(-1);
}

std::vector<pid_t> processes_naming(const std::string& text) {
  std::vector<pid_t> found;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const auto id = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (id > 0 && read_file(entry.path() / "cmdline").find(text) != std::string::npos) found.push_back(id);
  }
  return found;
}

double peak_mebibytes(pid_t process) {
  const std::string status = read_file(fmt::format("/proc/{}/status", process));
  return std::stod(status.substr(status.find("VmHWM:") + 6)) / 1024;
}

double cpu_seconds(pid_t process) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &used) != 0)
    throw std::runtime_error("no such process");
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

}  // namespace prerenderd::test
