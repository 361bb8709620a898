#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "daemon/host/child_process.h"

namespace prerenderd {

// A PostgreSQL cluster in state_dir/postgres, reached by Unix socket only. Every call blocks, and
// throws std::runtime_error with the server's own last words. The caller holds the StateLock.
// The server shuts down if the thread that started it ends.
class PrivateCluster {
 public:
  // Finds the programs (in `programs`, if that is not empty) and creates the cluster if need be.
  PrivateCluster(const std::filesystem::path& state_dir, const std::filesystem::path& programs);
  ~PrivateCluster();

  // Returns once it takes connections. A server left by an earlier daemon is stopped first.
  void start();
  void stop();
  bool running() const;
  std::string url() const;

 private:
  Command command(const std::string& program, std::vector<std::string> arguments, int log) const;
  void create();
  void stop_survivor() const;
  void choose_socket_folder();
  std::string last_words() const;

  std::filesystem::path home_;
  std::filesystem::path data_;
  std::filesystem::path sockets_;
  std::filesystem::path programs_;
  std::optional<Account> account_;
  std::unique_ptr<ChildProcess> server_;
};

// The folder of the newest installed PostgreSQL, or of `major` if that is not empty.
std::optional<std::filesystem::path> find_postgres_programs(const std::string& major = "");

}  // namespace prerenderd
