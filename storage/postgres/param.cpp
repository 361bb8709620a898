#include "storage/postgres/param.h"

#include <fmt/format.h>

#include <algorithm>

#include "scheduler/base/text.h"

namespace prerenderd::storage {

Param::Param(std::string_view text) : text_(valid_text(text)) {}

Param::Param(Bytea value) : text_(std::string(2 + 2 * value.bytes.size(), '\\')) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  char* out = text_->data() + 1;
  *out++ = 'x';
  for (const unsigned char byte : value.bytes) {
    *out++ = kDigits[byte >> 4];
    *out++ = kDigits[byte & 15];
  }
}

// A `real` column refuses what would underflow it.
Param::Param(double value) : text_(fmt::format("{}", std::abs(value) < 1e-30 ? 0 : value)) {}

Param::Param(Duration value) : text_(fmt::format("{} ms", value.count())) {}

Param::Param(WallTime value) : text_(rfc3339(value)) {}

void Param::append(const Param& element) {
  std::string& list = *text_;
  if (list.size() > 1) list += ',';
  if (!element.text_) {
    list += "NULL";
    return;
  }
  list += '"';
  std::string_view rest = *element.text_;
  while (!rest.empty()) {
    const auto plain =
        std::ranges::find_if(rest, [](char c) { return c == '"' || c == '\\'; }) - rest.begin();
    list += rest.substr(0, plain);
    rest.remove_prefix(plain);
    if (rest.empty()) break;
    list.append({'\\', rest.front()});
    rest.remove_prefix(1);
  }
  list += '"';
}

}  // namespace prerenderd::storage
