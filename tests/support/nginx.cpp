#include "support/nginx.h"

#include <fmt/format.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "support/wire.h"

namespace prerenderd::test {

void wait_until_listening(const ChildProcess& process, int port) {
  for (int tries = 0; !accepts_connections(port); ++tries) {
    if (process.wait(std::chrono::milliseconds(20)) || tries > 3000) {
      throw std::runtime_error(fmt::format("the program did not come to listen on port {}", port));
    }
  }
}

Nginx::Nginx(const std::filesystem::path& directory, int port, const std::string& http) {
  std::ofstream configuration(directory / "nginx.conf");
  configuration << "daemon off; master_process off; pid nginx.pid; events { worker_connections 4096; }\n"
                << "http { access_log off;\n";
  for (const char* kind : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"}) {
    configuration << kind << "_temp_path " << kind << "_temp;\n";
  }
  configuration << http << "\n}" << std::flush;

  const std::string program = find_program("nginx").value_or("/usr/sbin/nginx");
  process_.emplace(Command{.arguments = {program, "-p", directory, "-c", "nginx.conf", "-e", "nginx.log"},
                           .signal_on_parent_death = SIGKILL});
  try {
    wait_until_listening(*process_, port);
  } catch (const std::runtime_error& error) {
    std::stringstream log;
    log << std::ifstream(directory / "nginx.log").rdbuf();
    throw std::runtime_error(fmt::format("nginx: {}\n{}", error.what(), log.str()));
  }
}

}  // namespace prerenderd::test
