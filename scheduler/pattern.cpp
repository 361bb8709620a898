#include "scheduler/pattern.h"

#include <re2/re2.h>

#include <stdexcept>

namespace prerenderd {

Pattern::Pattern(const std::string& expression) : compiled_(std::make_shared<RE2>(expression, RE2::Quiet)) {
  if (!compiled_->ok()) throw std::invalid_argument(compiled_->error());
}

bool Pattern::matches(std::string_view text) const {
  return RE2::PartialMatch({text.data(), text.size()}, *compiled_);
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

}  // namespace prerenderd
