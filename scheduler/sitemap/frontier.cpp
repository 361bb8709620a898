#include "scheduler/sitemap/frontier.h"

#include <fmt/format.h>

#include "scheduler/base/ascii.h"
#include "scheduler/base/ids.h"
#include "scheduler/sitemap/format.h"
#include "scheduler/sitemap/limits.h"
#include "scheduler/url/url.h"

namespace prerenderd::sitemap {

std::vector<std::string> sitemaps_in_robots(std::string_view robots, std::string_view url) {
  std::vector<std::string> found;
  while (!robots.empty()) {
    std::string_view line = robots.substr(0, robots.find_first_of("\r\n"));
    robots.remove_prefix(std::min(line.size() + 1, robots.size()));
    line = line.substr(0, line.find('#'));
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    const std::string_view value = trim_location(line.substr(colon + 1));
    if (value.empty() || !ascii::same_letters(trim_location(line.substr(0, colon)), "sitemap")) continue;
    if (auto resolved = resolve_url(url, value)) found.push_back(std::move(*resolved));
  }
  return found;
}

std::optional<std::string> Frontier::add(std::string_view url, int depth, bool guessed) {
  std::optional<std::string> normal = normalize_url(url);
  if (!normal) return "it names a sitemap that is not an http or https URL";
  const std::int64_t id = stable_hash(*normal);
  if (added_.contains(id) || reached_.contains(id)) return std::nullopt;
  if (depth > kMaxIndexDepth) return fmt::format("indexes nest more than {} deep", kMaxIndexDepth);
  if (added_.size() == kMaxDocuments || url_bytes_ + normal->size() > kMaxDocumentUrlBytes) {
    return fmt::format("the site has more than {} sitemaps, or {} MiB of their URLs", kMaxDocuments,
                       kMaxDocumentUrlBytes >> 20);
  }
  added_.insert(id);
  url_bytes_ += normal->size();
  queue_.push_back({std::move(*normal), depth, guessed});
  return std::nullopt;
}

std::optional<Frontier::Next> Frontier::take() {
  while (!queue_.empty()) {
    Next next = std::move(queue_.front());
    queue_.pop_front();
    if (reach(next.url)) return next;
  }
  return std::nullopt;
}

bool Frontier::reach(std::string_view url) {
  return reached_.insert(stable_hash(url)).second;
}

}  // namespace prerenderd::sitemap
