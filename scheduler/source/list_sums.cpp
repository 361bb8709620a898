#include "scheduler/source/list_sums.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "scheduler/base/ids.h"
#include "scheduler/base/text.h"

namespace prerenderd {
namespace {

using Number = std::uint64_t;

constexpr Number kPrime = (1UL << 61) - 1;
// Seven bytes fit below this, and a longer value is a hash above it.
constexpr Number kLong = 1UL << 56;

Number plus(Number a, Number b) {
  return (a + b) % kPrime;
}

Number minus(Number a, Number b) {
  return plus(a, kPrime - b);
}

Number times(Number a, Number b) {
  return static_cast<Number>(static_cast<__uint128_t>(a) * b % kPrime);
}

// By Fermat's little theorem.
Number over(Number a, Number b) {
  for (Number power = kPrime - 2; power > 0; power /= 2, b = times(b, b)) {
    if (power % 2 == 1) a = times(a, b);
  }
  return a;
}

Number number_of(std::string_view text) {
  if (text.size() > 7) return kLong + static_cast<Number>(stable_hash(text)) % kLong;
  Number number = 0;
  for (const unsigned char byte : text) number = number << 8 | byte;
  return number;
}

std::optional<std::string> text_of(Number number) {
  if (number >= kLong) return std::nullopt;
  std::string text;
  for (; number > 0; number >>= 8) text.insert(text.begin(), static_cast<char>(number & 0xFF));
  return valid_text(text);
}

Number hash_of(Number place, Number value) {
  const std::array both{place, value};
  return static_cast<Number>(stable_hash({reinterpret_cast<const char*>(both.data()), sizeof both})) % kPrime;
}

std::array<Number, 4> sums_in(const std::string& text) {
  std::array<Number, 4> sums{};
  std::istringstream words(text);
  for (Number& sum : sums) words >> std::hex >> sum;
  return sums;
}

}  // namespace

void ListSums::add(std::string_view place, std::string_view value) {
  const Number p = number_of(place.substr(0, place.size() - 1));
  const Number v = number_of(value);
  sums_ = {plus(sums_[0], v), plus(sums_[1], times(p, v)), plus(sums_[2], times(v, v)),
           plus(sums_[3], hash_of(p, v))};
}

std::string ListSums::text() const {
  return fmt::format("{:x}", fmt::join(sums_, " "));
}

std::optional<FieldChange> ListSums::locate(std::string field, const std::string& before,
                                            const std::string& after) {
  std::array<Number, 4> moved{};
  std::ranges::transform(sums_in(after), sums_in(before), moved.begin(), minus);
  if (moved[0] == 0) return std::nullopt;
  const Number place = over(moved[1], moved[0]);
  const Number to = over(plus(over(moved[2], moved[0]), moved[0]), 2);
  const Number from = minus(to, moved[0]);
  if (moved[3] != minus(hash_of(place, to), hash_of(place, from))) return std::nullopt;

  std::istringstream steps(text_of(place).value_or(""));
  for (std::string step; std::getline(steps, step, ':');) {
    if (const auto star = field.find("/*"); star != std::string::npos) field.replace(star + 1, 1, step);
  }
  return FieldChange{std::move(field), text_of(from).value_or("(a long value)"),
                     text_of(to).value_or("(a new long value)")};
}

}  // namespace prerenderd
