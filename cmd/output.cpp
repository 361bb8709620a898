#include "cmd/output.h"

#include <fmt/format.h>

#include <cstdio>
#include <ctime>

#include "scheduler/base/text.h"

namespace prerenderd {

using nlohmann::json;

std::string brief(Seconds span) {
  if (span < 100s) return fmt::format("{:.0f}s", span / 1s);
  if (span < 100min) return fmt::format("{:.0f}m", span / 1min);
  if (span < 48h) return fmt::format("{:.2g}h", span / 1h);
  return fmt::format("{:.{}f}d", span / 24h, span < 240h ? 1 : 0);
}

std::string relative(const json& time) {
  std::tm parts{};
  if (!time.is_string() || strptime(time.get_ref<const std::string&>().c_str(), "%FT%T", &parts) == nullptr)
    return "never";
  const Seconds ahead =
      std::chrono::system_clock::from_time_t(timegm(&parts)) - std::chrono::system_clock::now();
  return ahead > 0s ? "in " + brief(ahead) : brief(-ahead) + " ago";
}

std::string plain(const json& value) {
  if (value.is_null()) return "-";
  if (value.is_string()) return value.get<std::string>();
  if (value.is_array()) {
    std::string list;
    for (const json& item : value) list += (list.empty() ? "" : ", ") + plain(item);
    return list;
  }
  std::string text = value.dump();
  if (!value.is_number_unsigned()) return text;
  for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

std::string changes(const json& fields) {
  const auto shown = [](const json& value) {
    return plain(value).empty() ? "(none)" : one_line(plain(value), 60);
  };
  json all = json::array();
  for (const json& change : fields) {
    all.push_back(
        fmt::format("{}: {} -> {}", plain(change["field"]), shown(change["from"]), shown(change["to"])));
  }
  return plain(all);
}

std::string progress_bar(std::uint64_t done, std::uint64_t total, std::string_view unit) {
  constexpr std::size_t kWidth = 24;
  total = std::max(total, done);
  const std::size_t percent = total == 0 ? 0 : 100 * done / total;
  return fmt::format("[{:.<{}}] {:3}%  {} of {} {}", std::string(percent * kWidth / 100, '#'), kWidth,
                     percent, plain(done), plain(total), unit);
}

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = one_line(cell, 2000);
  rows_.push_back(std::move(cells));
}

std::string Table::text(const std::string& title) const {
  if (rows_.empty()) return "";
  std::vector<std::size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string out = title.empty() ? "" : "\n" + title + "\n";
  for (const auto& row : rows_) {
    std::string line = title.empty() ? "" : "  ";
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    out += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return out;
}

void print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) == EOF || std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "standard output");
}

void print_json(const json& value) {
  print(value.dump(-1, ' ', true, json::error_handler_t::replace) + "\n");
}

}  // namespace prerenderd
