#include "daemon/serve/ask.h"

#include "scheduler/base/ascii.h"
#include "scheduler/serve/negotiation.h"
#include "scheduler/serve/requested_url.h"
#include "scheduler/url/url.h"

namespace prerenderd::serve {
namespace {

Form form_wanted(const http::Request& request) {
  if (prefers_markdown(request.header("accept"))) return Form::markdown;
  return prefers_gzip(request.header("accept-encoding")) ? Form::gzip : Form::plain;
}

std::string url_in_target(const config::Settings& settings, const http::Request& request) {
  const bool proxy_escaped = settings.serve.decode == config::Decode::automatic
                                 ? ascii::starts_with_letters(request.header("x-prerender-int-type"), "nginx")
                                 : settings.serve.decode == config::Decode::always;
  return requested_url(request.target, proxy_escaped);
}

}  // namespace

const AskReader::Seen& AskReader::agent_of(std::string_view user_agent) {
  user_agent = user_agent.substr(0, kUserAgentRead);
  Seen& seen = seen_.at(std::hash<std::string_view>{}(user_agent) % seen_.size());
  if (seen.user_agent != user_agent) {
    const Agent agent = read_user_agent(user_agent);
    seen = {std::string(user_agent),
            agent.crawler.empty() ? nullptr : &node_.metrics.crawler_requests(agent.crawler), agent.crawler,
            agent.device};
  }
  return seen;
}

Ask AskReader::read(const http::Request& request) {
  const config::Settings& settings = *node_.settings;
  const std::string_view user_agent = request.header("user-agent");
  const std::string_view origin = request.header("x-prerenderd-origin");
  const Seen& agent = agent_of(user_agent);
  Ask ask{.crawler = agent.crawler,
          .crawler_name = agent.crawler_name,
          .device = closest_device(agent.device, settings.render.devices),
          .refusal = check_token(settings, request.header("x-prerender-token")),
          .form = form_wanted(request),
          .follows_redirects = origin.empty() && is_rendertron_middleware(request.target, user_agent)};
  // That middleware asks only for crawlers, and does not say for which.
  if (ask.follows_redirects) {
    ask.crawler_name = "other";
    ask.crawler = &node_.metrics.crawler_requests(ask.crawler_name);
  }
  if (!ask.refusal && !request.header("x-prerender").empty()) ask.refusal = Refusal::loop;
  if (ask.refusal) return ask;

  const std::string url =
      origin.empty() ? url_in_target(settings, request) : url_on_origin(origin, request.target);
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
