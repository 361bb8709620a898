#include "scheduler/serve/proxy_config.h"

#include <fmt/os.h>

#include <filesystem>

#include "cmd/commands.h"

namespace prerenderd {
namespace {

// A listener on every address is reached on loopback.
std::string address_of(config::Listen listen) {
  if (listen.address == "0.0.0.0") listen.address = "127.0.0.1";
  if (listen.address == "::") listen.address = "::1";
  return listen.url().substr(std::string_view("http://").size());
}

std::vector<ProxyFile> files_for(const std::string& proxy, const config::Settings& settings) {
  try {
    return proxy_config(proxy, {.daemon = address_of(settings.serve.listen),
                                .origins = settings.site.origins,
                                .longest_answer = settings.serve.wait + settings.serve.origin_timeout,
                                .idle_timeout = settings.serve.idle_timeout});
  } catch (const std::invalid_argument& error) {
    throw Exit(kExitUsage, error.what());
  }
}

}  // namespace

int proxy_config_command(const std::string& proxy, const std::string& folder, SettingsOptions options) {
  options.needs_site = false;
  const std::optional<config::Settings> settings = load_or_report(options);
  if (!settings) return kExitUsage;
  const std::vector<ProxyFile> files = files_for(proxy, *settings);
  for (const ProxyFile& file : files) {
    if (folder.empty()) {
      if (files.size() > 1) fmt::print("{}# ==> {} <==\n", &file == files.data() ? "" : "\n", file.name);
      fmt::print("{}", file.text);
      continue;
    }
    const std::string path = std::filesystem::path(folder) / file.name;
    fmt::ostream out = fmt::output_file(path);
    out.print("{}", file.text);
    out.close();
    fmt::print("Wrote {}\n", path);
  }
  return 0;
}

}  // namespace prerenderd
