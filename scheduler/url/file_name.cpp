#include "scheduler/url/file_name.h"

#include <fmt/format.h>

#include "scheduler/base/ascii.h"
#include "scheduler/base/ids.h"
#include "scheduler/base/text.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

constexpr std::size_t kMaxPartBytes = 200;
constexpr std::size_t kMaxPathBytes = 2000;

std::string hash_of(std::string_view text) {
  return fmt::format("{:016x}", static_cast<std::uint64_t>(stable_hash(text)));
}

// Servers decode a path before they look for its file. A part stays escaped if decoding would make it
// special.
std::string part_of(std::string_view segment) {
  std::string part = percent_decode(segment);
  const auto special = [](char c) { return c == '/' || c == '\\' || ascii::is_control(c); };
  if (std::ranges::any_of(part, special) || valid_text(part) != part) part = percent_encode(part);
  if (part.starts_with('.')) part.replace(0, 1, "%2E");
  return part.size() > kMaxPartBytes ? hash_of(segment) : part;
}

}  // namespace

std::string file_name_of(std::string_view url, std::string_view extension, bool unique) {
  std::string folder;
  std::string stem = "index";
  for (std::string_view rest = path_of(url); !rest.empty() && folder.size() < kMaxPathBytes;) {
    rest.remove_prefix(1);
    const std::string_view segment = rest.substr(0, rest.find('/'));
    rest.remove_prefix(segment.size());
    if (segment.empty()) continue;
    const std::string part = part_of(segment);
    if (rest.empty() && part.ends_with(".html")) {
      stem = part.substr(0, part.rfind('.'));
    } else if (part.ends_with(fmt::format(".{}", extension)) || part == "llms.txt") {
      // A file may have that name too.
      folder += std::string(part).replace(part.rfind('.'), 1, "%2E") + '/';
    } else {
      folder += part + '/';
    }
  }
  const bool more_than_path = origin_of(url).size() + path_of(url).size() < url.size();
  if (unique || more_than_path || folder.size() >= kMaxPathBytes) stem += '-' + hash_of(url);
  return fmt::format("{}{}.{}", folder, stem, extension);
}

}  // namespace prerenderd
