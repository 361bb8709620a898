#include "scheduler/base/text.h"

#include <utf8cpp/utf8.h>

#include <algorithm>

namespace prerenderd {

std::string valid_text(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](unsigned char c) { return c != 0 && c < 0x80; }))
    return std::string(bytes);
  std::string marked(bytes);
  std::ranges::replace(marked, '\0', '\xff');
  // The library throws on a character that the end of its input cuts, so one more byte follows for a moment.
  std::string text = utf8::replace_invalid(marked + ' ');
  text.pop_back();
  return text;
}

std::string one_line(std::string_view bytes, std::size_t limit) {
  std::string line = valid_text(bytes.substr(0, limit));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return line.erase(line.find_last_not_of(' ') + 1);
}

}  // namespace prerenderd
