#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/render/device.h"

namespace prerenderd {

struct KnownCrawler {
  std::string_view token;  // part of its user agent, in lower case
  std::string_view name;   // a value of the `crawler` label
};
// The first match names the crawler.
std::span<const KnownCrawler> known_crawlers();
// A user agent is a crawler's if it matches one of these expressions, with case ignored. They mean the same
// in PCRE, RE2 and JavaScript, and hold no quote or backslash.
std::vector<std::string> crawler_patterns();

struct Agent {
  std::string_view crawler;  // empty if it is none
  Device device = Device::desktop;
};
// Reads no more than the first kUserAgentRead bytes.
inline constexpr std::size_t kUserAgentRead = 512;
Agent read_user_agent(std::string_view user_agent);

// The configured device that comes closest to `wanted`. `configured` is not empty.
Device closest_device(Device wanted, std::span<const Device> configured);

}  // namespace prerenderd
