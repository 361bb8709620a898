#include "daemon/serve/crawl_log.h"

namespace prerenderd::serve {
namespace {

// Past this many rows in a batch, equal requests share a row, so that a flood costs the database little.
constexpr std::size_t kSeparateRows = 100;
constexpr std::size_t kCapacity = 20'000;

}  // namespace

CrawlLog::CrawlLog(Node& node)
    : node_(node), batch_(node, "crawls", kCapacity, 1s, [this](const auto& jobs) { return store(jobs); }) {}

void CrawlLog::add(Ask& ask, int status, Result result) {
  if (ask.crawler == nullptr || ask.refusal) return;
  if (ask.excluded) ask.key.id = TargetId{stable_hash(ask.key.url)};
  // The id is a hash already, so adding to it is enough to tell the requests for one page apart.
  const std::uint64_t variant = batch_.size() < kSeparateRows
                                    ? ++serial_
                                    : std::hash<std::string_view>{}(ask.crawler_name) + 8UL * status +
                                          static_cast<std::uint64_t>(result);
  const std::uint64_t key = static_cast<std::uint64_t>(ask.key.id) + variant;
  batch_.add(key, {std::move(ask.key), wall_now(), ask.crawler_name,
                   kResultNames.at(static_cast<std::size_t>(result)), status});
}

Task<> CrawlLog::store(const Batch::Jobs& jobs) {
  const auto settings = node_.settings;
  std::map<std::pair<std::string_view, std::string_view>, double> by_site;
  const std::vector<Duration> delays = co_await node_.database.run([&](storage::Connection& db) {
    std::vector<storage::Crawl> crawls;
    crawls.reserve(jobs.size());
    for (const auto& job : jobs) {
      const config::Settings* site = settings->site_of(job.payload.key.url);
      if (site == nullptr) continue;  // a reload has just removed it
      crawls.emplace_back(job.payload).site = site->id;
      by_site[{site->name, job.payload.answer}] += job.payload.requests;
    }
    return storage::add_crawls(db, crawls);
  });
  for (const Duration delay : delays) node_.metrics.change_to_fetch_seconds.Observe(Seconds(delay).count());
  for (const auto& [labels, requests] : by_site)
    node_.metrics.site_crawls(labels.first, labels.second).Increment(requests);
}

}  // namespace prerenderd::serve
