#include "http/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

namespace prerenderd::http {
namespace {

using Bytes = const std::uint8_t*;

bool within(Bytes address, std::initializer_list<std::uint8_t> network, int bits) {
  std::array<std::uint8_t, 16> prefix{};
  std::ranges::copy(network, prefix.begin());
  for (int i = 0; bits > 0; ++i, bits -= 8) {
    if ((address[i] ^ prefix.at(i)) >> std::max(0, 8 - bits) != 0) return false;
  }
  return true;
}

bool private_v4(Bytes a) {
  return within(a, {0}, 8) || within(a, {10}, 8) || within(a, {100, 64}, 10) || within(a, {127}, 8) ||
         within(a, {169, 254}, 16) || within(a, {172, 16}, 12) || within(a, {192, 0, 0}, 24) ||
         within(a, {192, 168}, 16) || within(a, {198, 18}, 15) || within(a, {224}, 3);
}

bool private_v6(Bytes a) {
  const bool mapped = within(a, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}, 96);
  const bool nat64 = within(a, {0, 0x64, 0xff, 0x9b}, 96);
  if (mapped || nat64) return private_v4(a + 12);
  if (within(a, {0x20, 0x02}, 16)) return private_v4(a + 2);  // 6to4
  const bool teredo = within(a, {0x20, 0x01}, 32);
  return teredo || !within(a, {0x20}, 3);  // only 2000::/3 is global unicast
}

}  // namespace

bool is_private_address(std::string_view numeric) {
  if (numeric.starts_with('[') && numeric.ends_with(']')) numeric = numeric.substr(1, numeric.size() - 2);
  const std::string text(numeric.substr(0, numeric.find('%')));
  std::array<std::uint8_t, 16> bytes{};
  if (inet_pton(AF_INET, text.c_str(), bytes.data()) == 1) return private_v4(bytes.data());
  return inet_pton(AF_INET6, text.c_str(), bytes.data()) != 1 || private_v6(bytes.data());
}

}  // namespace prerenderd::http
