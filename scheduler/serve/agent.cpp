#include "scheduler/serve/agent.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string>

#include "scheduler/base/ascii.h"
#include "scheduler/base/pattern.h"

namespace prerenderd {
namespace {

// No token may be in the user agent of a browser, nor of the browser inside that company's app.
// clang-format off
constexpr auto kCrawlers = std::to_array<KnownCrawler>({
    {"googlebot", "google"}, {"google-inspectiontool", "google"}, {"googleother", "google"},
    {"storebot-google", "google"}, {"adsbot-google", "google"}, {"mediapartners-google", "google"},
    {"google-cloudvertexbot", "google"}, {"google-extended", "google"}, {"google-agent", "google"},
    {"googleagent-", "google"},
    {"google-notebooklm", "google"}, {"google-read-aloud", "google"}, {"gemini-deep-research", "google"},
    {"chrome-lighthouse", "google"}, {"google page speed", "google"},
    {"developers.google.com/+/web/snippet", "google"},
    {"bingbot", "bing"}, {"bingpreview", "bing"}, {"adidxbot", "bing"}, {"msnbot", "bing"},
    {"microsoftpreview", "bing"},
    {"yandex.com/bots", "yandex"}, {"yandexbot", "yandex"},
    {"baiduspider", "baidu"},
    {"duckduckbot", "duckduckgo"}, {"duckassistbot", "duckduckgo"},
    {"applebot", "apple"},
    {"gptbot", "openai"}, {"oai-searchbot", "openai"}, {"chatgpt-user", "openai"},
    {"claudebot", "anthropic"}, {"claude-user", "anthropic"}, {"claude-searchbot", "anthropic"},
    {"claude-web", "anthropic"}, {"anthropic-ai", "anthropic"},
    {"perplexitybot", "perplexity"}, {"perplexity-user", "perplexity"},
    {"facebookexternalhit", "meta"}, {"facebookcatalog", "meta"}, {"facebookbot", "meta"},
    {"facebot", "meta"}, {"meta-externalagent", "meta"}, {"meta-externalfetcher", "meta"},
    {"meta-externalads", "meta"}, {"meta-webindexer", "meta"},
    {"amazonbot", "amazon"}, {"amzn-searchbot", "amazon"}, {"amzn-user", "amazon"},
    {"bytespider", "bytedance"}, {"tiktokspider", "bytedance"},
    {"ccbot", "commoncrawl"},
    {"twitterbot", "social"}, {"linkedinbot", "social"}, {"pinterestbot", "social"},
    {"pinterest/0.", "social"}, {"slackbot", "social"}, {"slack-imgproxy", "social"},
    {"discordbot", "social"}, {"telegrambot", "social"}, {"whatsapp", "social"},
    {"skypeuripreview", "social"}, {"redditbot", "social"}, {"embedly", "social"}, {"iframely", "social"},
    {"quora link preview", "social"}, {"vkshare", "social"}, {"tumblr/14.", "social"},
    {"flipboardproxy", "social"}, {"mastodon/", "social"}, {"cardyb", "social"}, {"bitlybot", "social"},
    {"snap url preview", "social"}, {"xing-contenttabreceiver", "social"},
    {"mattermost-bot", "social"}, {"discourse forum onebox", "social"}, {"synapse (bot", "social"},
    {"yahoo! slurp", "other"}, {"seznambot", "other"}, {"yeti/", "other"}, {"sogou web spider", "other"},
    {"360spider", "other"}, {"petalbot", "other"}, {"qwantify", "other"}, {"qwantbot", "other"},
    {"mojeekbot", "other"}, {"coccocbot", "other"}, {"kagibot", "other"}, {"youbot", "other"},
    {"mistralai-user", "other"}, {"cohere-ai", "other"}, {"diffbot", "other"}, {"ia_archiver", "other"},
    {"archive.org_bot", "other"}, {"ahrefsbot", "other"}, {"ahrefssiteaudit", "other"},
    {"semrushbot", "other"}, {"rogerbot", "other"}, {"screaming frog", "other"}, {"sitebulb", "other"},
    {"oncrawl", "other"}, {"outbrain", "other"}, {"showyoubot", "other"}, {"nuzzel", "other"},
    {"w3c_validator", "other"}, {"deepseekbot", "other"}, {"bravebot", "other"}, {"kimi-user", "other"},
    {"manus-user", "other"}, {"kagi-fetcher", "other"},
});
// clang-format on

// There are more crawlers than any list knows. Most say what they are, or link to a page that does. Phones
// have names such as "CUBOT X30" and "M bot 51", and Mattermost's desktop app names itself later on.
constexpr std::array kCrawlerSigns{
    "crawler|spider|scraper|fetcher|preview|[+]http|-user/|^mattermost|^discourse",
    "([a-tv-z0-9-]|[^c]u)bot([^a-z]|$)|(^|[ _])bot([/;),-]|$| [(]| v?[0-9]+[.])",
};

}  // namespace

std::span<const KnownCrawler> known_crawlers() {
  return kCrawlers;
}

std::vector<std::string> crawler_patterns() {
  constexpr std::size_t kLineLength = 90;
  std::vector<std::string> patterns(kCrawlerSigns.begin(), kCrawlerSigns.end());
  patterns.emplace_back();
  for (const KnownCrawler& crawler : kCrawlers) {
    if (patterns.back().size() + crawler.token.size() > kLineLength) patterns.emplace_back();
    std::string& pattern = patterns.back();
    if (!pattern.empty()) pattern += '|';
    for (const char c : crawler.token) {
      pattern += c == '.' || c == '+' || c == '(' ? std::string{'[', c, ']'} : std::string{c};
    }
  }
  return patterns;
}

Agent read_user_agent(std::string_view user_agent) {
  static const Pattern kSigns(fmt::to_string(fmt::join(kCrawlerSigns, "|")));
  std::string text(user_agent.substr(0, kUserAgentRead));
  std::ranges::transform(text, text.begin(), ascii::lower);
  const auto has = [&](std::string_view token) { return text.find(token) != std::string::npos; };

  Agent agent;
  if (const auto known = std::ranges::find_if(kCrawlers, has, &KnownCrawler::token);
      known != kCrawlers.end()) {
    agent.crawler = known->name;
  } else if (kSigns.matches(text)) {
    agent.crawler = "other";
  }
  if (has("ipad") || has("tablet") || (has("android") && !has("mobile"))) {
    agent.device = Device::tablet;
  } else if (has("mobile") || has("iphone")) {
    agent.device = Device::mobile;
  }
  return agent;
}

Device closest_device(Device wanted, std::span<const Device> configured) {
  const Device second = wanted == Device::tablet ? Device::desktop : Device::tablet;
  for (const Device device : {wanted, second}) {
    if (std::ranges::find(configured, device) != configured.end()) return device;
  }
  return configured.front();
}

}  // namespace prerenderd
