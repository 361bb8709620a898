#include "daemon/host/private_cluster.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>

#include "scheduler/base/ids.h"
#include "scheduler/base/text.h"
#include "storage/postgres/connection.h"

namespace prerenderd {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// A socket's whole path must fit in 107 bytes.
constexpr std::size_t kMaxSocketFolder = 90;
constexpr std::uintmax_t kMaxLogBytes = 8UL << 20;

// Appended to postgresql.conf once, so that an operator's later edits stay.
constexpr const char* kTuning = R"(
shared_buffers = 256MB
max_wal_size = 2GB
random_page_cost = 1.1
autovacuum_naptime = 15s
log_checkpoints = off
log_min_error_statement = panic
)";

// PostgreSQL refuses to run as root. An existing cluster stays with its owner.
std::optional<Account> account_for(const fs::path& data) {
  if (geteuid() != 0) return std::nullopt;
  if (struct stat owner{}; stat(data.c_str(), &owner) == 0 && owner.st_uid != 0) {
    return Account{owner.st_uid, owner.st_gid};
  }
  for (const char* name : {"prerenderd", "postgres", "nobody"}) {
    if (const passwd* user = getpwnam(name)) return Account{user->pw_uid, user->pw_gid};
  }
  throw std::runtime_error("the private cluster needs a user other than root: create the user prerenderd");
}

void make_private_folder(const fs::path& folder, const std::optional<Account>& account) {
  if (mkdir(folder.c_str(), 0700) == 0 && account &&
      lchown(folder.c_str(), account->user, account->group) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot hand over " + folder.string());
  }
}

bool is_private_folder(const fs::path& folder, const std::optional<Account>& account) {
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && (status.st_mode & 077) == 0 &&
         status.st_uid == (account ? account->user : geteuid());
}

File open_log(const fs::path& path) {
  std::error_code absent;
  const auto size = fs::file_size(path, absent);
  File log(std::fopen(path.c_str(), !absent && size > kMaxLogBytes ? "we" : "ae"), &std::fclose);
  if (!log) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  fchmod(fileno(log.get()), 0600);
  return log;
}

}  // namespace

PrivateCluster::PrivateCluster(const fs::path& state_dir, const fs::path& programs)
    : home_(fs::canonical(state_dir) / "postgres"), data_(home_ / "data"), account_(account_for(data_)) {
  std::string major;
  std::ifstream(data_ / "PG_VERSION") >> major;
  programs_ = programs.empty() ? find_postgres_programs(major).value_or("") : fs::absolute(programs);
  if (programs_.empty() || !fs::exists(programs_ / "initdb")) {
    throw std::runtime_error(
        fmt::format("cannot find PostgreSQL's programs: install the package postgresql{}, or set "
                    "database.programs or database.url",
                    major.empty() ? "" : "-" + major));
  }
  if (account_)
    fs::permissions(state_dir, fs::perms::others_exec | fs::perms::group_exec, fs::perm_options::add);
  make_private_folder(home_, account_);
  choose_socket_folder();
  if (major.empty()) create();
}

PrivateCluster::~PrivateCluster() {
  stop();
  std::error_code ignored;
  if (sockets_ != home_) fs::remove(sockets_, ignored);
}

void PrivateCluster::choose_socket_folder() {
  sockets_ = home_;
  // libpq and the server both split a socket folder at commas.
  if (home_.string().size() > kMaxSocketFolder ||
      home_.string().find_first_of(",'\"\\") != std::string::npos) {
    sockets_ = fmt::format("/tmp/prerenderd-{:x}", static_cast<std::uint64_t>(stable_hash(home_.string())));
    make_private_folder(sockets_, account_);
  }
  // The socket takes no password, so its folder is what keeps other users out.
  if (!is_private_folder(sockets_, account_)) {
    throw std::runtime_error(
        fmt::format("{} must belong to the cluster's user and have mode 0700", sockets_.string()));
  }
}

Command PrivateCluster::command(const std::string& program, std::vector<std::string> arguments,
                                int log) const {
  arguments.insert(arguments.begin(), programs_ / program);
  return {.arguments = std::move(arguments),
          .descriptors = {{1, log}, {2, log}},
          .environment = {{"LC_ALL", "C"}},
          .directory = "/",
          .account = account_,
          .signal_on_parent_death = SIGINT};
}

void PrivateCluster::create() {
  // Built aside and renamed, so that a crash cannot leave half a cluster. The name is new each time,
  // because the initdb of a killed daemon may still be writing.
  std::error_code busy;
  for (const auto& entry : fs::directory_iterator(home_)) {
    if (entry.path().filename().string().starts_with("new-")) fs::remove_all(entry.path(), busy);
  }
  const fs::path fresh = home_ / fmt::format("new-{}", getpid());
  const File log = open_log(home_.parent_path() / "postgres.log");
  const ChildProcess initdb(command(
      "initdb", {"--pgdata", fresh, "--username=prerenderd", "--auth=trust", "--encoding=UTF8", "--locale=C"},
      fileno(log.get())));
  if (initdb.wait(5min) != 0) {
    throw std::runtime_error(fmt::format("initdb failed{}: {}",
                                         account_
                                             ? " (it cannot run as root, so other users must be able to pass "
                                               "through every folder above state_dir)"
                                             : "",
                                         last_words()));
  }
  std::ofstream(fresh / "postgresql.conf", std::ios::app) << kTuning;
  fs::rename(fresh, data_);
}

void PrivateCluster::stop_survivor() const {
  pid_t id = 0;
  std::ifstream(data_ / "postmaster.pid") >> id;
  if (id <= 0) return;
  const int process = static_cast<int>(syscall(SYS_pidfd_open, id, 0));
  // The id may be a stranger's by now. Ours names the data folder on its command line.
  std::string arguments;
  std::getline(std::ifstream(fmt::format("/proc/{}/cmdline", id)), arguments);
  if (process >= 0 && arguments.find(data_.string() + '\0') != std::string::npos) {
    for (const int number : {SIGINT, SIGQUIT, SIGKILL}) {
      syscall(SYS_pidfd_send_signal, process, number, nullptr, 0);
      if (pollfd ended{.fd = process, .events = POLLIN}; poll(&ended, 1, 30'000) > 0) break;
    }
  }
  if (process >= 0) close(process);
  // PostgreSQL would take a zombie or a stranger with that id for a live server, but it disregards its
  // parent's id. The rest of the file names the shared memory by which it notices live backends.
  std::string rest;
  std::getline(std::ifstream(data_ / "postmaster.pid") >> id, rest, '\0');
  std::ofstream(data_ / "postmaster.pid") << getpid() << rest;
  fs::remove(sockets_ / ".s.PGSQL.5432.lock");
}

void PrivateCluster::start() {
  const auto deadline = std::chrono::steady_clock::now() + 10min;
  server_.reset();
  stop_survivor();
  const File log = open_log(home_.parent_path() / "postgres.log");
  // Backends of a killed server take a moment to notice, and until then a new one refuses to start.
  for (int attempt = 0; attempt < 20; ++attempt) {
    server_ = std::make_unique<ChildProcess>(
        command("postgres", {"-D", data_, "-k", sockets_, "-p", "5432", "-c", "listen_addresses="},
                fileno(log.get())));
    while (!server_->wait(20ms) && std::chrono::steady_clock::now() < deadline) {
      try {
        storage::Connection(url() + " target_session_attrs=any").open();
        return;
      } catch (const storage::Error&) {
        continue;  // still starting
      }
    }
    if (last_words().find("still in use") == std::string::npos) break;
    poll(nullptr, 0, 500);
  }
  server_.reset();
  throw std::runtime_error("the private cluster did not start: " + last_words());
}

void PrivateCluster::stop() {
  if (!server_) return;
  for (const int number : {SIGINT, SIGQUIT}) {
    server_->signal(number);
    if (server_->wait(20s)) break;
  }
  server_.reset();
}

bool PrivateCluster::running() const {
  return server_ && !server_->wait(0ms);
}

std::string PrivateCluster::url() const {
  return fmt::format("host='{}' port=5432 user=prerenderd dbname=postgres sslmode=disable",
                     sockets_.string());
}

std::string PrivateCluster::last_words() const {
  const fs::path path = home_.parent_path() / "postgres.log";
  std::ifstream log(path);
  log.seekg(std::max<std::streamoff>(0, static_cast<std::streamoff>(fs::file_size(path)) - 400));
  return fmt::format("{} (from {})", one_line(std::string(std::istreambuf_iterator<char>(log), {})),
                     path.string());
}

}  // namespace prerenderd
