#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scheduler/base/time.h"

// Configurations that make a proxy send crawlers to the daemon. Their templates are in deploy/proxies/.
namespace prerenderd {

// What a proxy must know of the daemon. It is never told the token.
struct ProxyFacts {
  std::string daemon;                // host:port
  std::vector<std::string> origins;  // as origin_of() spells them
  Duration longest_answer{};
  Duration idle_timeout{};
};

struct ProxyFile {
  std::string_view name;
  std::string text;
};

std::vector<std::string> proxy_names();

// Throws std::invalid_argument if the proxy is unknown, or needs origins and is given none.
std::vector<ProxyFile> proxy_config(std::string_view proxy, const ProxyFacts& facts);

}  // namespace prerenderd
