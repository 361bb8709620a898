#include "scheduler/base/headers.h"

#include <algorithm>
#include <array>

#include "scheduler/base/ascii.h"

namespace prerenderd {
namespace {

struct Safe {
  std::string_view name;
  bool repeats;
};

// Most important first: what does not fit is taken from the end. Validators, caching, cookies, framing and
// content policies describe the origin's answer, not the snapshot.
constexpr std::array kSafe{Safe{"location", false},        Safe{"x-robots-tag", true},
                           Safe{"content-language", true}, Safe{"retry-after", false},
                           Safe{"referrer-policy", false}, Safe{"tdm-reservation", false},
                           Safe{"tdm-policy", false},      Safe{"link", true}};

// nginx refuses an upstream answer whose head is over 4 KiB.
constexpr std::size_t kMaxBytes = 3500;

}  // namespace

Headers safe_headers(const Headers& headers) {
  Headers kept;
  std::size_t bytes = 0;
  for (const Safe& safe : kSafe) {
    for (const auto& [name, raw] : headers) {
      const auto value = ascii::trim(raw);
      if (!ascii::same_letters(name, safe.name) || value.empty() ||
          std::ranges::any_of(value, ascii::is_control))
        continue;
      const std::size_t size = name.size() + value.size() + 4;
      if (bytes + size > kMaxBytes) continue;
      Headers::value_type header(safe.name, value);
      if (std::ranges::find(kept, header) != kept.end()) continue;
      kept.push_back(std::move(header));
      bytes += size;
      if (!safe.repeats) break;
    }
  }
  return kept;
}

std::string_view header_value(const Headers& headers, std::string_view name) {
  const auto found = std::ranges::find(headers, name, &Headers::value_type::first);
  return found == headers.end() ? std::string_view() : found->second;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = ascii::lower(letter);
  return lower;
}

}  // namespace prerenderd
