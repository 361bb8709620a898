#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "scheduler/base/time.h"

// Text for people at a terminal.
namespace prerenderd {

// Such as "45s", "12m" or "3.5d".
std::string brief(Seconds span);
// "12m ago" or "in 3h" for an RFC 3339 time, and "never" for null.
std::string relative(const nlohmann::json& time);
// A string as it is, a number with thousands apart, a list with commas, and null as "-".
std::string plain(const nlohmann::json& value);
// Such as "/price: 10 -> 12", for each of a source's changed fields.
std::string changes(const nlohmann::json& fields);
// Such as "[######..................]  25%  1 of 4 pages".
std::string progress_bar(std::uint64_t done, std::uint64_t total, std::string_view unit);

// Aligned columns. Cells quote sites, so control characters are removed.
class Table {
 public:
  void add(std::vector<std::string> cells);
  // With a title, it is indented under that, and a table with no rows is left out.
  std::string text(const std::string& title = "") const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

// Throws if standard output takes no more.
void print(const std::string& text);
void print_json(const nlohmann::json& value);

}  // namespace prerenderd
