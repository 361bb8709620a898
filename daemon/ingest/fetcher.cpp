#include "daemon/ingest/fetcher.h"

#include "scheduler/pacing/pushback.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// One refusal among a thousand sitemaps should not cost the walk its completeness.
constexpr int kAttempts = 2;
// An origin that is down would otherwise cost a timeout for each of its sitemaps.
constexpr int kGiveUpAfter = 10;

}  // namespace

void require_walker(const Node& node) {
  if (node.loop.stopping()) throw WalkCut("this node is stopping");
  if (!node.membership.leads(Singleton::ingest)) throw WalkCut("this node no longer holds the ingest role");
}

Fetcher::Fetcher(Node& node, std::shared_ptr<const config::Settings> settings)
    : node_(node), settings_(std::move(settings)), configured_(settings_->sitemap_origins()) {}

Task<Download> Fetcher::get(std::string url, Conditions conditions) {
  co_return co_await follow_redirects(std::move(url), [&](const std::string& hop, http::Headers cookies) {
    return ask(hop, std::move(cookies), conditions(hop));
  });
}

Task<http::Fetched> Fetcher::ask(std::string url, http::Headers cookies, sitemap::Validators validators) {
  const std::string origin(origin_of(url));
  http::Fetch request = sitemap_request(std::move(url), settings_->sitemap.timeout);
  std::ranges::move(cookies, std::back_inserter(request.headers));
  request.public_only = !configured_.contains(origin);
  if (!validators.etag.empty()) request.headers.emplace_back("if-none-match", validators.etag);
  if (!validators.last_modified.empty())
    request.headers.emplace_back("if-modified-since", validators.last_modified);

  // A turn may be a whole spacing away, however low the rate is set.
  const Duration patience =
      settings_->sitemap.timeout +
      std::chrono::ceil<Duration>(std::min<Seconds>(Seconds(10 / settings_->probe.rate_per_second), 1h));
  int& unanswered = unanswered_[origin];
  http::Fetched answer = not_sent("its origin has stopped answering, or asks for a long pause");
  for (int attempt = 0; attempt < kAttempts && unanswered < kGiveUpAfter; ++attempt) {
    const bool may_send = co_await node_.origins.turn(origin, Share::pass, patience);
    require_walker(node_);
    if (!may_send) {
      unanswered = kGiveUpAfter;
      break;
    }
    answer = co_await node_.origins.fetch(request);
    require_walker(node_);
    const bool refused = Pushback::pushes_back(answer.status, false);
    unanswered = refused || answer.status == 0 ? unanswered + 1 : 0;
    if (!refused) break;
  }
  co_return answer;
}

}  // namespace prerenderd
