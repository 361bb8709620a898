#include "scheduler/text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace prerenderd {

std::string valid_text(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](unsigned char c) { return c != 0 && c < 0x80; }))
    return std::string(bytes);
  std::string text(bytes);
  std::ranges::replace(text, '\0', '\xff');
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
}

std::string one_line(std::string_view bytes, std::size_t limit) {
  std::string line = valid_text(bytes.substr(0, limit));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return line.erase(line.find_last_not_of(' ') + 1);
}

}  // namespace prerenderd
