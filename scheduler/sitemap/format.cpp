#include "scheduler/sitemap/format.h"

#include <fmt/format.h>

#include <array>

#include "scheduler/base/ascii.h"
#include "scheduler/sitemap/limits.h"
#include "scheduler/url/url.h"

namespace prerenderd::sitemap {
namespace {

// "shop.example/a" is a relative path to the standards, and a forgotten scheme to whoever wrote it.
bool starts_with_host(std::string_view text, std::string_view base) {
  const std::string_view first = text.substr(0, text.find('/'));
  return first.starts_with("www.") || origin_of(base).ends_with("//" + std::string(first)) ||
         origin_of(base).ends_with("//www." + std::string(first));
}

bool holds_second_url(std::string_view text) {
  return text.find(' ') != std::string_view::npos && (text.find(" http://") != std::string_view::npos ||
                                                      text.find(" https://") != std::string_view::npos);
}

bool holds_control(std::string_view text) {
  unsigned found = 0;  // no early exit, so that the loop is vectorised
  for (const char c : text) found |= static_cast<unsigned>(ascii::is_control(c));
  return found != 0;
}

}  // namespace

std::string_view trim_location(std::string_view text) {
  constexpr std::array<std::string_view, 3> kInvisible{"\xC2\xA0", "\xE2\x80\x8B", "\xEF\xBB\xBF"};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    text = ascii::trim(text);
    for (const std::string_view mark : kInvisible) {
      if (text.starts_with(mark)) text.remove_prefix(mark.size());
      if (text.ends_with(mark)) text.remove_suffix(mark.size());
    }
  }
  return text;
}

void Findings::add(Location written, std::string_view base, int line) {
  if (stopped_) return;
  const std::string_view text = trim_location(written.url);
  if (text.size() > kMaxUrlBytes || written.url.size() >= kMaxLocationText) {
    return problem(line, fmt::format("a URL is longer than {} bytes", kMaxUrlBytes));
  }
  if (text.empty()) return;
  if (holds_control(text)) {
    return problem(
        line,
        "a URL holds a line break, a tab, a control character, markup or an unknown entity, or is not UTF-8");
  }
  if (holds_second_url(text)) return problem(line, "a URL has other text before it");

  std::optional<std::string> resolved;
  if (!text.starts_with("https://") && !text.starts_with("http://")) {
    if (starts_with_host(text, base))
      return problem(line, "a URL has no http:// or https:// before its host");
    resolved = resolve_url(base, text);
    if (!resolved) return problem(line, "a URL is relative, and the document's own URL is not known");
  }
  if (count_ == kMaxLocations) return stop(line, fmt::format("more than {} URLs", kMaxLocations));
  ++count_;
  written.url = resolved ? *resolved : text;
  sink_(written);
}

void Findings::problem(int line, std::string_view cause) {
  if (stopped_ || problems_++ > 0) return;
  message_ = line > 0 ? fmt::format("line {}: {}", line, cause) : std::string(cause);
}

void Findings::stop(int line, std::string_view cause) {
  problem(line, cause);
  stopped_ = true;
}

Reading Findings::reading() const {
  if (problems_ == 0) return {};
  return {count_ > 0 ? Outcome::incomplete : Outcome::failed,
          problems_ == 1 ? message_ : fmt::format("{} (and {} more)", message_, problems_ - 1)};
}

}  // namespace prerenderd::sitemap
