#include "scheduler/sitemap/links.h"

#include <fmt/format.h>

#include <set>

#include "scheduler/base/ascii.h"
#include "scheduler/base/headers.h"
#include "scheduler/base/html.h"
#include "scheduler/serve/requested_url.h"
#include "scheduler/url/url.h"

namespace prerenderd::sitemap {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t kMaxRobotsRules = 2000;

bool forbids_following(std::string_view directives) {
  static const Pattern kNofollow(R"((?i)\b(nofollow|none)\b)");
  return kNofollow.matches(directives);
}

// One parameter can name a page or turn it. More are filters, whose combinations have no end.
bool is_trap(std::string_view url) {
  constexpr std::size_t kMaxSegments = 10;
  constexpr std::size_t kMaxBytes = 512;
  static const Pattern kView(
      R"((?i)[?](sort|order|view|filter|q|s|search|date|day|month|year|redirect|return|next|\w*session))"
      R"([\w%\[\]-]*=|&)");
  if (url.size() > kMaxBytes || kView.matches(url)) return true;
  std::multiset<std::string_view> segments;
  for (std::string_view path = path_of(url); !path.empty();) {
    const std::string_view segment = path.substr(0, path.find('/', 1));
    path.remove_prefix(segment.size());
    // A relative link on a page that answers every path repeats itself.
    if (segments.count(*segments.insert(segment)) > 2 || segments.size() > kMaxSegments) return true;
  }
  return false;
}

std::string unescaped(std::string_view attribute) {
  std::string text(ascii::trim(attribute));
  for (auto at = text.find("&amp;"); at != npos; at = text.find("&amp;", at + 1)) text.erase(at + 1, 4);
  return text;
}

// `*` stands for any text, and a last `$` for the end.
bool matches(std::string_view pattern, std::string_view text) {
  const bool anchored = pattern.ends_with('$');
  pattern.remove_suffix(anchored ? 1 : 0);
  const std::string_view first = pattern.substr(0, pattern.find('*'));
  if (!text.starts_with(first)) return false;
  text.remove_prefix(first.size());
  pattern.remove_prefix(first.size());
  while (!pattern.empty()) {
    const std::string_view part = pattern.substr(1, pattern.find('*', 1) - 1);
    pattern.remove_prefix(part.size() + 1);
    if (pattern.empty() && anchored) return text.ends_with(part);
    const std::size_t at = text.find(part);
    if (at == npos) return false;
    text.remove_prefix(at + part.size());
  }
  return !anchored || text.empty();
}

}  // namespace

std::vector<UrlKey> links_in(const Capture& capture, std::string_view url, const Site& site) {
  std::vector<UrlKey> links;
  std::set<TargetId> known;
  std::string base(url);
  bool nofollow = capture.status >= 400 || forbids_following(header_value(capture.headers, "x-robots-tag"));
  const auto add = [&](std::string_view reference) {
    if (reference.empty() || links.size() >= kMaxLinksPerPage) return;
    auto key = site.key(resolve_url(base, unescaped(reference)).value_or(""));
    auto* found = std::get_if<UrlKey>(&key);
    if (found != nullptr && !is_trap(found->url) && !looks_like_a_file(found->url) &&
        known.insert(found->id).second)
      links.push_back(std::move(*found));
  };
  add(header_value(capture.headers, "location"));
  const auto on_tag = [&](const HtmlTag& tag) {
    if (tag.name == "a" && !forbids_following(tag.attribute("rel"))) add(tag.attribute("href"));
    if (tag.name == "base") base = resolve_url(url, unescaped(tag.attribute("href"))).value_or(base);
    if (tag.name == "meta" && ascii::same_letters(tag.attribute("name"), "robots"))
      nofollow = nofollow || forbids_following(tag.attribute("content"));
  };
  scan_html(capture.html, on_tag, [](std::string_view, bool) {});
  return nofollow ? std::vector<UrlKey>{} : links;
}

std::vector<std::string> robots_rules(std::string_view robots, std::string_view origin) {
  static const Pattern kLine(R"((?i)^(?:\x{FEFF})?\s*(user-agent|allow|disallow)\s*:\s*([^#\s]*))");
  std::vector<std::string> ours;
  std::vector<std::string> anyones;
  bool named = false;
  bool for_us = false;
  bool for_anyone = false;
  bool in_rules = false;
  while (!robots.empty()) {
    const std::string_view line = robots.substr(0, robots.find_first_of("\r\n"));
    robots.remove_prefix(std::min(line.size() + 1, robots.size()));
    const auto parts = kLine.captures(line);
    if (!parts) continue;
    const std::string& value = parts->at(2);
    if (ascii::same_letters(parts->at(1), "user-agent")) {
      if (std::exchange(in_rules, false)) for_us = for_anyone = false;
      for_us = for_us || ascii::same_letters(value, "prerenderd");
      for_anyone = for_anyone || value == "*";
      named = named || for_us;
      continue;
    }
    in_rules = true;
    const auto pattern =
        normalize_url(fmt::format("{}{}{}", origin, value.starts_with('/') ? "" : "/", value));
    if (value.empty() || !pattern) continue;
    const std::string rule = (ascii::same_letters(parts->at(1), "allow") ? "+" : "-") + *pattern;
    if (for_us && ours.size() < kMaxRobotsRules) ours.push_back(rule);
    if (for_anyone && anyones.size() < kMaxRobotsRules) anyones.push_back(rule);
  }
  return named ? ours : anyones;
}

bool robots_allow(const std::vector<std::string>& rules, std::string_view url) {
  std::pair<std::size_t, bool> strongest{0, true};
  for (const std::string_view rule : rules) {
    if (matches(rule.substr(1), url)) strongest = std::max(strongest, {rule.size(), rule[0] == '+'});
  }
  return strongest.second;
}

}  // namespace prerenderd::sitemap
