#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace prerenderd::sitemap {

// The `Sitemap:` lines of a robots.txt, resolved against its URL.
std::vector<std::string> sitemaps_in_robots(std::string_view robots, std::string_view url);

// The documents that a walk has yet to read, each once, roots first.
class Frontier {
 public:
  struct Next {
    std::string url;  // normalised
    int depth = 0;
    bool guessed = false;  // nothing said that it exists
  };

  // Why it is refused, if it is. A repeat is dropped, which is no refusal.
  std::optional<std::string> add(std::string_view url, int depth, bool guessed = false);
  std::optional<Next> take();
  // Says that a redirect leads here. False if that document was taken or reached before.
  bool reach(std::string_view url);
  std::size_t waiting() const { return queue_.size(); }

 private:
  std::deque<Next> queue_;
  std::unordered_set<std::int64_t> added_;
  std::unordered_set<std::int64_t> reached_;
  std::size_t url_bytes_ = 0;
};

}  // namespace prerenderd::sitemap
