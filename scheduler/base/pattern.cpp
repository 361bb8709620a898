#include "scheduler/base/pattern.h"

#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "scheduler/url/url.h"

namespace prerenderd {

Pattern::Pattern(const std::string& expression) : compiled_(std::make_shared<RE2>(expression, RE2::Quiet)) {
  if (!compiled_->ok()) throw std::invalid_argument(compiled_->error());
}

bool Pattern::matches(std::string_view text) const {
  return RE2::PartialMatch({text.data(), text.size()}, *compiled_);
}

std::optional<std::string_view> Pattern::find(std::string_view text) const {
  re2::StringPiece found;
  if (!compiled_->Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, &found, 1))
    return std::nullopt;
  return std::string_view(found.data(), found.size());
}

std::optional<std::vector<std::string>> Pattern::captures(std::string_view text) const {
  std::vector<re2::StringPiece> pieces(groups() + 1);
  if (!compiled_->Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, pieces.data(),
                        groups() + 1)) {
    return std::nullopt;
  }
  std::vector<std::string> found;
  found.reserve(pieces.size());
  for (const auto& piece : pieces) found.emplace_back(piece.begin(), piece.end());
  return found;
}

int Pattern::groups() const {
  return compiled_->NumberOfCapturingGroups();
}

const std::string& Pattern::expression() const {
  return compiled_->pattern();
}

Pattern path_pattern(std::string_view expression) {
  static const RE2 kToken(
      R"((\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\])|(\\? |[^\x00-\x7f])|(%[[:xdigit:]]{2})|(\\.|(?s:.)))");
  const auto is_wide = [](unsigned char c) { return c >= 0x80; };
  re2::StringPiece rest(expression.data(), expression.size());
  std::string out;
  for (std::string set, raw, escape, other; RE2::Consume(&rest, kToken, &set, &raw, &escape, &other);) {
    if (std::ranges::any_of(set, is_wide)) {
      throw std::invalid_argument("[brackets] hold ASCII only, since paths are percent-encoded; write (a|é)");
    }
    // One group, so that a quantifier after it repeats the whole character.
    if (!raw.empty()) out += "(?:" + percent_encode(raw.substr(raw.starts_with('\\') ? 1 : 0)) + ")";
    for (const unsigned char c : escape) out += static_cast<char>(std::toupper(c));
    out.append(set).append(other);
  }
  return Pattern(out.append(rest.data(), rest.size()));
}

}  // namespace prerenderd
