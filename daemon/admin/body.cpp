#include "daemon/admin/body.h"

#include <fmt/format.h>

#include <charconv>

#include "daemon/admin/call.h"

namespace prerenderd::admin {
namespace {

// A value costs about a hundred bytes once parsed, however short its text.
constexpr std::size_t kMaxValues = 1'000'000;
constexpr int kMaxDepth = 32;
constexpr std::string_view kReplacement = R"(\ufffd)";

enum class Half { none, high, low };

Half half_at(std::string_view body, std::size_t at) {
  const std::string_view escape = body.substr(at, kReplacement.size());
  unsigned unit = 0;
  if (escape.starts_with(R"(\u)"))
    std::from_chars(escape.data() + 2, escape.data() + escape.size(), unit, 16);
  if (unit < 0xd800 || unit > 0xdfff) return Half::none;
  return unit < 0xdc00 ? Half::high : Half::low;
}

// Checks the limits. Gives a mended copy, or "" if nothing needs mending.
std::string check_and_mend(std::string_view body) {
  std::string mended;
  std::size_t values = 0;
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < body.size(); ++at) {
    const char c = body[at];
    if (c == '"') {
      in_string = !in_string;
    } else if (c == '\\') {
      const Half half = half_at(body, at);
      if (half == Half::high && half_at(body, at + kReplacement.size()) == Half::low) {
        at += kReplacement.size();
      } else if (half != Half::none) {
        if (mended.empty()) mended = body;
        mended.replace(at, kReplacement.size(), kReplacement);
      }
      ++at;
    } else if (!in_string) {
      const bool opens = c == '[' || c == '{';
      if (opens && ++depth > kMaxDepth)
        throw Refusal(400, fmt::format("the body is nested deeper than {}", kMaxDepth));
      if (c == ']' || c == '}') --depth;
      if ((opens || c == ',') && ++values > kMaxValues)
        throw Refusal(413, fmt::format("the body has more than {} values", kMaxValues));
    }
  }
  return mended;
}

}  // namespace

nlohmann::json parse_body(std::string_view body) {
  if (body.empty()) return nlohmann::json::object();
  const std::string mended = check_and_mend(body);
  auto parsed = nlohmann::json::parse(mended.empty() ? body : mended, nullptr, false);
  if (!parsed.is_object()) throw Refusal(400, "the body must be a JSON object in UTF-8");
  return parsed;
}

}  // namespace prerenderd::admin
