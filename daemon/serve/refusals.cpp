#include "daemon/serve/refusals.h"

#include <spdlog/spdlog.h>

#include "http/token.h"

namespace prerenderd::serve {
namespace {

struct Wording {
  int status;
  int crawler_status;
  std::string_view label;
  std::string_view reason;
  std::string_view text;
};

constexpr std::array<Wording, 8> kWordings{{
    {403, 503, "token", "no-x-prerender-token-provided",
     "The request has no token. Send serve.token in X-Prerender-Token."},
    {401, 503, "token", "invalid-x-prerender-token-provided", "The request's token is not serve.token."},
    {400, 504, "url", "url-invalid",
     "The request names no page. Ask for /https://your.site/page or /render?url=ESCAPED_URL."},
    {414, 504, "url", "url-too-long", "The page's URL is longer than 8192 bytes."},
    {504, 504, "foreign_origin", "ignored-domain",
     "The page is not on one of site.origins. Scheme, host and port must all match."},
    {508, 508, "loop", "loop",
     "The request has X-Prerender, so it is the daemon's own. The site must answer those itself."},
    {503, 503, "shed", "overloaded", "Too many requests of this kind are in progress. Try again shortly."},
    {503, 503, "unavailable", "origin-failed", "There is no snapshot to serve, and the origin failed."},
}};

}  // namespace

std::optional<Refusal> check_token(const config::Settings& settings, std::string_view given) {
  const config::Secret& token = settings.serve.token;
  if (token.empty() || http::equal_in_constant_time(given, token.reveal())) return std::nullopt;
  return given.empty() ? Refusal::no_token : Refusal::wrong_token;
}

http::Response Refusals::refuse(Refusal refusal, bool crawler, std::string_view detail) {
  const Wording& wording = kWordings.at(static_cast<std::size_t>(refusal));
  http::Response response =
      http::text_response(crawler ? wording.crawler_status : wording.status, wording.text);
  response.headers.emplace_back("x-prerender-reject-reason", wording.reason);
  if (response.status == 503)
    response.headers.emplace_back("retry-after", refusal == Refusal::shed ? "2" : "60");
  metrics_.serve_refusals(wording.label).Increment();
  metrics_.serve_requests("refused").Increment();

  // A mistake in the set-up repeats on every request. The metrics count them all.
  Instant& quiet_until = quiet_until_.at(static_cast<std::size_t>(refusal)).at(crawler ? 1 : 0);
  if (const Instant now = Clock::now(); now >= quiet_until) {
    quiet_until = now + 10s;
    spdlog::warn("answered {} with {}{}{}: {}", crawler ? "a crawler" : "a request", response.status,
                 detail.empty() ? "" : " for ", detail.substr(0, 400), wording.text);
  }
  return response;
}

}  // namespace prerenderd::serve
