#include "scheduler/serve/requested_url.h"

#include <algorithm>
#include <array>
#include <optional>

#include "scheduler/base/ascii.h"
#include "scheduler/base/pattern.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view kEscapedFragment = "_escaped_fragment_";
constexpr std::string_view kRendertronForm = "/render/";

// Removes and returns what precedes the first `mark`, and removes the mark.
std::string_view take_until(std::string_view& text, char mark) {
  const std::string_view taken = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::string url_parameter(std::string_view query) {
  while (!query.empty()) {
    std::string_view value = take_until(query, '&');
    if (take_until(value, '=') == "url") return percent_decode(value);
  }
  return {};
}

bool is_escaped_url(std::string_view text) {
  return ascii::starts_with_letters(text, "http%3a") || ascii::starts_with_letters(text, "https%3a");
}

std::string from_path(std::string_view text, bool proxy_escaped, bool rendertron) {
  const bool escaped = is_escaped_url(text);
  if (!escaped && !proxy_escaped) return std::string(text);

  // Escaping hides the page's own "?", so a bare one starts something else: Rendertron's options, or the
  // query once more from a rewrite that does not end in "?".
  std::string url = percent_decode(take_until(text, '?'));
  if (!text.empty() && !(rendertron && escaped) && url.find('?') == npos) url.append("?").append(text);
  return url;
}

// Proxies merge the slashes of "https://" as they would any others in a path.
void repair_slashes(std::string& url) {
  for (const std::string_view scheme : {"https:/", "http:/"}) {
    if (ascii::starts_with_letters(url, scheme) && url[scheme.size()] != '/') url.insert(scheme.size(), "/");
  }
}

// "?_escaped_fragment_=x" stands for "#!x", and with no value for the page itself.
void restore_fragment(std::string& url) {
  const std::size_t start = url.find('?');
  if (start == npos || url.find(kEscapedFragment, start) == npos) return;
  std::string restored = url.substr(0, start);
  std::optional<std::string_view> fragment;
  for (std::string_view query = std::string_view(url).substr(start + 1); !query.empty();) {
    const std::string_view parameter = take_until(query, '&');
    std::string_view value = parameter;
    if (take_until(value, '=') == kEscapedFragment) {
      fragment = value;
    } else if (!parameter.empty()) {
      restored.append(restored.size() == start ? "?" : "&").append(parameter);
    }
  }
  if (!fragment) return;
  if (!fragment->empty()) restored.append("#!").append(percent_decode(*fragment));
  url = std::move(restored);
}

}  // namespace

std::string requested_url(std::string_view target, bool proxy_escaped) {
  constexpr std::string_view kQueryForm = "/render?";
  std::string url;
  if (target.starts_with(kQueryForm)) {
    url = url_parameter(target.substr(kQueryForm.size()));
  } else {
    const bool rendertron = target.starts_with(kRendertronForm);
    if (rendertron) target.remove_prefix(kRendertronForm.size());
    target.remove_prefix(std::min(target.find_first_not_of('/'), target.size()));
    url = from_path(target, proxy_escaped, rendertron);
  }
  repair_slashes(url);
  restore_fragment(url);
  return url;
}

std::string url_on_origin(std::string_view origin, std::string_view target) {
  if (origin.ends_with('/')) origin.remove_suffix(1);
  const std::size_t scheme = origin.find("://");
  if (scheme == npos || origin.find_first_of("/?#", scheme + 3) != npos || !target.starts_with('/'))
    return {};
  std::string url;
  url.reserve(origin.size() + target.size());
  url.append(origin).append(target);
  restore_fragment(url);
  return url;
}

bool is_rendertron_middleware(std::string_view target, std::string_view user_agent) {
  return user_agent.empty() && target.starts_with(kRendertronForm) &&
         is_escaped_url(target.substr(kRendertronForm.size()));
}

bool has_ambiguous_dots(std::string_view url) {
  static const Pattern kDots(R"((?i)/(\.|%2e){2}(/|$))");
  static const Pattern kHiddenSlash(R"((?i)//|\\|%2f|%5c)");
  url = url.substr(0, url.find_first_of("?#"));
  url.remove_prefix(std::min(url.find("://") + 3, url.size()));
  const bool may_have_dots = url.find("..") != npos || url.find('%') != npos;
  return may_have_dots && kDots.matches(url) && kHiddenSlash.matches(url);
}

bool looks_like_a_file(std::string_view url) {
  constexpr std::array kPages{"html", "htm", "xhtml", "shtml", "php", "asp", "aspx", "jsp", "cfm"};
  const std::string_view path = path_of(url);
  const std::size_t dot = path.find_last_of("./");
  if (dot == npos || path[dot] != '.') return false;
  const std::string_view ending = path.substr(dot + 1);
  return std::ranges::any_of(ending, ascii::is_letter) &&
         std::ranges::none_of(kPages,
                              [&](std::string_view page) { return ascii::same_letters(ending, page); });
}

}  // namespace prerenderd
