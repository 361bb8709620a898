#include "daemon/serve/ask.h"

#include "scheduler/base/ascii.h"
#include "scheduler/serve/requested_url.h"
#include "scheduler/url/url.h"

namespace prerenderd::serve {

const AskReader::Seen& AskReader::agent_of(std::string_view user_agent) {
  user_agent = user_agent.substr(0, kUserAgentRead);
  Seen& seen = seen_.at(std::hash<std::string_view>{}(user_agent) % seen_.size());
  if (seen.user_agent != user_agent) {
    const Agent agent = read_user_agent(user_agent);
    seen = {std::string(user_agent),
            agent.crawler.empty() ? nullptr : &node_.metrics.crawler_requests(agent.crawler), agent.device};
  }
  return seen;
}

Ask AskReader::read(const http::Request& request) {
  const config::Settings& settings = *node_.settings;
  const Seen& agent = agent_of(request.header("user-agent"));
  Ask ask{agent.crawler, closest_device(agent.device, settings.render.devices),
          check_token(settings, request.header("x-prerender-token"))};
  if (!ask.refusal && !request.header("x-prerender").empty()) ask.refusal = Refusal::loop;
  if (ask.refusal) return ask;

  const bool proxy_escaped = settings.serve.decode == config::Decode::automatic
                                 ? ascii::starts_with_letters(request.header("x-prerender-int-type"), "nginx")
                                 : settings.serve.decode == config::Decode::always;
  const std::string url = requested_url(request.target, proxy_escaped);
  auto key = has_ambiguous_dots(url) ? KeyRefusal::malformed : settings.site.key(url);
  if (auto* found = std::get_if<UrlKey>(&key)) {
    ask.key = std::move(*found);
    return ask;
  }
  switch (std::get<KeyRefusal>(key)) {
    case KeyRefusal::malformed:
      ask.refusal = Refusal::invalid_url;
      break;
    case KeyRefusal::too_long:
      ask.refusal = Refusal::long_url;
      break;
    case KeyRefusal::foreign_origin:
      ask.refusal = Refusal::foreign_origin;
      ask.key.url = origin_of(normalize_url(url).value());
      break;
    case KeyRefusal::excluded:
      ask.excluded = true;
      ask.key.url = normalize_url(url).value();
      break;
  }
  return ask;
}

}  // namespace prerenderd::serve
