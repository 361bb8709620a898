#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <regex>

#include "support/catch.h"
#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"
#include "support/wire.h"

using namespace prerenderd::test;

TEST_CASE("systemd finds the unit sound and well confined", "[systemd]") {
  const Scratch scratch;
  const std::string unit =
      scratch.write("prerenderd.service",
                    std::regex_replace(read_file(PRERENDERD_SOURCE_DIR "/deploy/systemd/prerenderd.service"),
                                       std::regex("ExecStart=prerenderd"), "ExecStart=" PRERENDERD_BINARY));
  const Program verify({"systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit});
  CHECK(verify.wait() == 0);
  CHECK(verify.err().empty());
  // In tenths.
  const Program security({"systemd-analyze", "security", "--offline=true", "--threshold=40", unit});
  CHECK(security.wait() == 0);
}

TEST_CASE("the daemon takes credentials from files, and tells its supervisor how it is", "[systemd]") {
  const Scratch scratch;
  scratch.write("admin.token", "from a file\n");
  scratch.write("serve.token", "\n");
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string path = scratch.path() / "notify";
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int supervisor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  REQUIRE(bind(supervisor, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  const auto hears = [&](const std::string& wanted) {
    std::array<char, 256> message{};
    for (pollfd readable{.fd = supervisor, .events = POLLIN}; poll(&readable, 1, 60'000) > 0;) {
      if (std::string(message.data(), recv(supervisor, message.data(), message.size(), 0)) == wanted)
        return true;
    }
    return false;
  };

  const Origin origin;
  Postgres postgres;
  scratch.write("database.url", postgres.url());
  const std::string admin = "127.0.0.1:" + std::to_string(free_port());
  const Program daemon(
      {PRERENDERD_BINARY, "run", origin.url(), "--set", "roles=[]", "--set", "admin.listen=" + admin},
      {{"NOTIFY_SOCKET", path},
       {"CREDENTIALS_DIRECTORY", scratch.path()},
       {"STATE_DIRECTORY", scratch.path() / "state"}});
  REQUIRE(hears("READY=1"));
  CHECK(postgres.number("SELECT count(*) FROM nodes") == 1);
  CHECK(fetch("GET", "http://" + admin + "/v1/status").status == 401);
  CHECK(fetch("GET", "http://" + admin + "/v1/status", {{"authorization", "Bearer from a file"}}).status ==
        200);
  CHECK(hears("WATCHDOG=1"));
  daemon.process().signal(SIGTERM);
  CHECK(hears("STOPPING=1"));
  CHECK(daemon.wait() == 0);
  close(supervisor);
}

TEST_CASE("the shipped settings are valid, with their examples in force", "[systemd]") {
  const Scratch scratch;
  for (const std::string name : {"prerenderd.toml", "kubernetes/prerenderd.toml"}) {
    const std::string text = std::regex_replace(read_file(PRERENDERD_SOURCE_DIR "/deploy/" + name),
                                                std::regex(R"(\n# (\[|[a-z_.]+ = ))"), "\n$1");
    const Program check({PRERENDERD_BINARY, "check-config", "--config", scratch.write(name, text)});
    CHECK(check.wait() == 0);
    CHECK(check.err().empty());
  }
}
