#include "scheduler/render/blocking.h"

#include <fmt/format.h>

#include <algorithm>

#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// Analytics, advertising and session recording, each with its subdomains. googletagmanager.com is handled
// by path below.
constexpr std::string_view kTrackers[] = {"2mdn.net",
                                          "adnxs.com",
                                          "adroll.com",
                                          "ads-twitter.com",
                                          "ads.linkedin.com",
                                          "adservice.google.com",
                                          "amazon-adsystem.com",
                                          "analytics.google.com",
                                          "analytics.tiktok.com",
                                          "api.amplitude.com",
                                          "api.mixpanel.com",
                                          "api.segment.io",
                                          "api2.amplitude.com",
                                          "bat.bing.com",
                                          "cdn.amplitude.com",
                                          "cdn.mxpnl.com",
                                          "cdn.segment.com",
                                          "chartbeat.com",
                                          "clarity.ms",
                                          "cloudflareinsights.com",
                                          "connect.facebook.net",
                                          "crazyegg.com",
                                          "criteo.com",
                                          "criteo.net",
                                          "ct.pinterest.com",
                                          "doubleclick.net",
                                          "fullstory.com",
                                          "google-analytics.com",
                                          "googleadservices.com",
                                          "googlesyndication.com",
                                          "googletagservices.com",
                                          "heapanalytics.com",
                                          "hm.baidu.com",
                                          "hotjar.com",
                                          "hotjar.io",
                                          "hs-analytics.net",
                                          "ingest.sentry.io",
                                          "js-agent.newrelic.com",
                                          "mc.yandex.com",
                                          "mc.yandex.ru",
                                          "mouseflow.com",
                                          "nr-data.net",
                                          "outbrain.com",
                                          "plausible.io",
                                          "quantserve.com",
                                          "sc-static.net",
                                          "scorecardresearch.com",
                                          "snap.licdn.com",
                                          "taboola.com"};

bool is_within(std::string_view host, std::string_view domain) {
  return host == domain || (host.ends_with(domain) && host[host.size() - domain.size() - 1] == '.');
}

bool is_tracker(std::string_view url) {
  auto host = origin_of(url);
  host.remove_prefix(host.find("//") + 2);
  host = host.substr(0, host.find(':'));
  // Tag Manager's containers often add JSON-LD, so only its analytics library is a tracker.
  if (is_within(host, "googletagmanager.com")) return path_of(url).starts_with("/gtag/");
  return std::ranges::any_of(kTrackers, [&](std::string_view domain) { return is_within(host, domain); });
}

}  // namespace

Block block_for(Resource resource, std::string_view url, bool own, std::span<const std::string> block) {
  const auto blocks = [&](std::string_view name) { return std::ranges::find(block, name) != block.end(); };
  if ((resource == Resource::image && blocks("image")) || (resource == Resource::media && blocks("media")) ||
      (resource == Resource::font && blocks("font"))) {
    return Block::type;
  }
  const bool tracks = resource == Resource::beacon || (!own && is_tracker(url));
  return tracks && blocks("tracker") ? Block::tracker : Block::no;
}

bool is_configured_endpoint(std::span<const std::string> origins, std::string_view host, std::uint16_t port) {
  const auto authority = host.find(':') == std::string_view::npos ? fmt::format("{}:{}", host, port)
                                                                  : fmt::format("[{}]:{}", host, port);
  return std::ranges::any_of(origins, [&](std::string_view origin) {
    const auto named = origin.substr(origin.find("//") + 2);
    return authority == named ||
           authority == fmt::format("{}:{}", named, origin.starts_with("https") ? 443 : 80);
  });
}

}  // namespace prerenderd
