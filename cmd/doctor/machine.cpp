#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "cmd/doctor/checks.h"

namespace prerenderd {

using enum Finding::Result;

Finding check_state_dir(const config::Settings& settings) {
  namespace fs = std::filesystem;
  const std::string name = settings.state_dir;
  std::error_code hidden;
  const fs::path wanted = fs::weakly_canonical(fs::absolute(name), hidden);
  fs::path folder = fs::absolute(name);
  while (!fs::exists(folder, hidden)) folder = folder.parent_path();
  if (!fs::is_directory(folder) || access(folder.c_str(), W_OK | X_OK) != 0) {
    return {failed, fmt::format("this user cannot write to {}", name),
            "Run this as the daemon's user, or set another state_dir."};
  }
  if (geteuid() != 0 || !settings.database.url.empty()) return {ok, name};
  for (fs::path above = wanted.parent_path(); above.has_relative_path(); above = above.parent_path()) {
    if ((fs::status(above).permissions() & fs::perms::others_exec) != fs::perms::none) continue;
    return {failed,
            fmt::format("PostgreSQL cannot run as root, and other users cannot enter {}", above.string()),
            "Set another state_dir, such as /var/lib/prerenderd."};
  }
  return {ok, name};
}

Finding check_listeners(const config::Settings& settings) {
  namespace ip = boost::asio::ip;
  boost::asio::io_context io;
  for (const auto& [key, listen] :
       {std::pair("serve.listen", settings.serve.listen), {"admin.listen", settings.admin.listen}}) {
    if (listen == settings.serve.listen && !settings.has_role(config::Role::serve)) continue;
    try {
      const ip::tcp::acceptor trial(io, {ip::make_address(listen.address), listen.port});
    } catch (const boost::system::system_error& error) {
      return {failed, fmt::format("{}: {}", listen.url(), error.code().message()),
              fmt::format("Set another {}.", key)};
    }
  }
  return {ok, "their ports are free"};
}

}  // namespace prerenderd
