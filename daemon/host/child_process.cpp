#include "daemon/host/child_process.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <system_error>
#include <tuple>

namespace prerenderd {
namespace {

std::vector<std::string> environment_for(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    // Our own variables hold tokens.
    if (text.starts_with("PRERENDERD_") || text.starts_with("NOTIFY_SOCKET=")) continue;
    if (!command.environment.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : command.environment) entries.push_back((name + "=").append(value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (auto& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Runs between fork and exec, so it must not allocate.
[[noreturn]] void become(const Command& command, std::map<int, int>& descriptors, char** arguments,
                         char** environment) {
  setpgid(0, 0);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);

  // Lift every descriptor above the wanted numbers first, so that placing one cannot close another.
  const int first_unused = descriptors.rbegin()->first + 1;
  for (auto& [wanted, ours] : descriptors) {
    ours = fcntl(ours < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : ours, F_DUPFD, first_unused);
  }
  for (const auto& [wanted, ours] : descriptors) dup2(ours, wanted);
  closefrom(first_unused);

  if (!command.directory.empty() && chdir(command.directory.c_str()) != 0) _exit(127);
  if (const auto& account = command.account) {
    if (setgroups(0, nullptr) != 0 || setgid(account->group) != 0 || setuid(account->user) != 0) _exit(127);
  }
  if (command.background) {
    // Where a sandbox refuses these, the child only costs more.
    const sched_param no_priority{};
    sched_setscheduler(0, SCHED_BATCH, &no_priority);
    std::ignore = nice(10);
    // Or under root it could take its priority back, as Chromium does.
    prctl(PR_CAPBSET_DROP, CAP_SYS_NICE);
  }
  if (command.signal_on_parent_death != 0) prctl(PR_SET_PDEATHSIG, command.signal_on_parent_death);
  execve(arguments[0], arguments, environment);
  _exit(127);
}

}  // namespace

ChildProcess::ChildProcess(const Command& command) {
  auto argument_texts = command.arguments;
  auto environment_texts = environment_for(command);
  auto arguments = pointers_to(argument_texts);
  auto environment = pointers_to(environment_texts);
  auto descriptors = command.descriptors;
  for (int standard = 0; standard < 3; ++standard) descriptors.try_emplace(standard, -1);

  id_ = fork();
  if (id_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (id_ == 0) become(command, descriptors, arguments.data(), environment.data());
  setpgid(id_, id_);
  descriptor_ = static_cast<int>(syscall(SYS_pidfd_open, id_, 0));
  if (descriptor_ < 0) {
    const int cause = errno;
    signal_group(SIGKILL);
    waitpid(id_, nullptr, 0);
    throw std::system_error(cause, std::generic_category(), "pidfd_open");
  }
}

ChildProcess::~ChildProcess() {
  signal_group(SIGKILL);
  signal(SIGKILL);
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
  close(descriptor_);
}

void ChildProcess::signal(int number) const {
  kill(id_, number);
}

void ChildProcess::signal_group(int number) const {
  kill(-id_, number);
}

std::optional<int> ChildProcess::wait(std::chrono::milliseconds limit) const {
  pollfd ended{.fd = descriptor_, .events = POLLIN};
  while (poll(&ended, 1, static_cast<int>(limit.count())) < 0 && errno == EINTR) {
  }
  // WNOWAIT keeps the id ours until the destructor, so a signal can never reach a stranger.
  siginfo_t info{};
  if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  const auto usable = [](const std::filesystem::path& path) {
    return access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path);
  };
  if (name.find('/') != std::string::npos) {
    return usable(name) ? std::optional<std::filesystem::path>(name) : std::nullopt;
  }
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (auto candidate = std::filesystem::path(folder) / name; usable(candidate)) return candidate;
  }
  return std::nullopt;
}

}  // namespace prerenderd
