#include "scheduler/sitemap/lastmod.h"

#include <array>
#include <chrono>
#include <limits>
#include <optional>
#include <utility>

#include "scheduler/base/ascii.h"

namespace prerenderd::sitemap {
namespace {

using namespace std::chrono;

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }
  bool skip(char c) {
    if (done() || ascii::lower(rest_[0]) != c) return false;
    rest_.remove_prefix(1);
    return true;
  }
  template <class Test>
  std::string_view take(Test test, std::size_t most = std::string_view::npos) {
    std::size_t length = 0;
    while (length < rest_.size() && length < most && test(rest_[length])) ++length;
    return std::exchange(rest_, rest_.substr(length)).substr(0, length);
  }
  std::string_view word() { return take(ascii::is_letter); }
  void blanks() { take(ascii::is_space); }
  // -1 if there is no digit.
  int number(std::size_t most_digits) {
    const std::string_view digits = take(ascii::is_digit, most_digits);
    int value = 0;
    for (const char digit : digits) value = value * 10 + (digit - '0');
    return digits.empty() ? -1 : value;
  }

 private:
  std::string_view rest_;
};

year_month_day w3c_date(Scanner& in) {
  const year y(in.number(4));
  const month m(in.skip('-') || in.skip('/') ? in.number(2) : 1);
  return y / m / day(in.skip('-') || in.skip('/') ? in.number(2) : 1);
}

year_month_day mail_date(Scanner& in) {
  constexpr std::array kMonths{"jan", "feb", "mar", "apr", "may", "jun",
                               "jul", "aug", "sep", "oct", "nov", "dec"};
  in.word();
  in.skip(',');
  in.blanks();
  const day d(in.number(2));
  in.blanks();
  const std::string_view name = in.word();
  const auto named = [&](const char* each) { return ascii::starts_with_letters(name, each); };
  const month m(std::ranges::find_if(kMonths, named) - kMonths.begin() + 1);
  in.blanks();
  const int y = in.number(4);
  return year(y >= 0 && y < 100 ? y + 2000 : y) / m / d;
}

std::optional<minutes> zone_offset(Scanner& in) {
  constexpr auto kZones = std::to_array<std::pair<std::string_view, int>>({{"", 0},
                                                                           {"z", 0},
                                                                           {"gmt", 0},
                                                                           {"utc", 0},
                                                                           {"ut", 0},
                                                                           {"est", -5},
                                                                           {"edt", -4},
                                                                           {"cst", -6},
                                                                           {"cdt", -5},
                                                                           {"mst", -7},
                                                                           {"mdt", -6},
                                                                           {"pst", -8},
                                                                           {"pdt", -7}});
  in.blanks();
  const std::string_view name = in.word();
  const auto* const zone =
      std::ranges::find_if(kZones, [&](const auto& each) { return ascii::same_letters(name, each.first); });
  if (zone == kZones.end()) return std::nullopt;
  const bool behind = in.skip('-');
  if (!behind && !in.skip('+')) return hours(zone->second);
  const int h = in.number(2);
  in.skip(':');
  const minutes offset = hours(h) + minutes(std::max(in.number(2), 0));
  if (h < 0 || h > 23) return std::nullopt;
  return behind ? -offset : offset;
}

std::optional<seconds> time_of_day(Scanner& in) {
  if (!in.skip('t') && !in.skip(' ')) return seconds(0);
  const int h = in.number(2);
  const int m = in.skip(':') ? in.number(2) : -1;
  const int s = in.skip(':') ? in.number(2) : 0;
  if (in.skip('.') || in.skip(',')) in.take(ascii::is_digit);
  if (h < 0 || h > 24 || m < 0 || m > 59 || s < 0 || s > 60) return std::nullopt;
  return hours(h) + minutes(m) + seconds(s);
}

}  // namespace

Lastmod parse_lastmod(std::string_view text) {
  text = ascii::trim(text);
  Scanner in(text);
  const bool year_first = Scanner(text).take(ascii::is_digit).size() == 4;
  const year_month_day date = year_first ? w3c_date(in) : mail_date(in);
  const std::optional<seconds> time = time_of_day(in);
  const std::optional<minutes> offset = zone_offset(in);
  if (!date.ok() || !time || !offset || !in.done()) return kNoLastmod;
  const std::int64_t count = (sys_days(date) + *time - *offset).time_since_epoch().count();
  return count > 0 && count <= std::numeric_limits<Lastmod>::max() ? static_cast<Lastmod>(count) : kNoLastmod;
}

}  // namespace prerenderd::sitemap
