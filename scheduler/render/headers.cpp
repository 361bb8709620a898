#include "scheduler/render/headers.h"

#include <algorithm>
#include <array>
#include <cctype>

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

bool is_control(unsigned char letter) {
  return (letter < ' ' && letter != '\t') || letter == 0x7f;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

}  // namespace

Headers safe_headers(const Headers& headers) {
  Headers kept;
  std::size_t bytes = 0;
  for (const Safe& safe : kSafe) {
    for (const auto& [name, raw] : headers) {
      const auto value = trimmed(raw);
      if (lower_case(name) != safe.name || value.empty() || std::ranges::any_of(value, is_control)) continue;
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
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

}  // namespace prerenderd
