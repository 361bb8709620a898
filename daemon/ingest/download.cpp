#include "daemon/ingest/download.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "scheduler/sitemap/limits.h"
#include "scheduler/url/site.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

using Failure = http::Fetched::Failure;

bool redirects(const http::Fetched& answer) {
  return std::ranges::count(std::array{301, 302, 303, 307, 308}, answer.status) > 0 &&
         !http::header(answer.headers, "location").empty();
}

}  // namespace

bool Download::has_document() const {
  return answer.status == 200 && answer.failure != Failure::too_large;
}

std::string Download::failure() const {
  if (answer.failure == Failure::refused_address) {
    return "its host has a private address and is not configured; name the sitemap in sitemap.urls";
  }
  if (answer.status != 0 && answer.status != 200) return fmt::format("the answer is HTTP {}", answer.status);
  if (answer.failure == Failure::too_large) {
    return fmt::format("the body is larger than {} MiB", sitemap::kMaxBodyBytes >> 20);
  }
  return answer.error;
}

sitemap::Body Download::body() const {
  return {answer.body, url, answer.ok() ? "" : "the transfer was cut: " + answer.error};
}

http::Fetch sitemap_request(std::string url, std::chrono::milliseconds timeout) {
  return {.url = std::move(url),
          .headers = {{"accept-encoding", "gzip"}},
          .timeout = timeout,
          .max_bytes = sitemap::kMaxBodyBytes,
          .decompress = false};
}

Task<Download> follow_redirects(std::string url,
                                std::function<Task<http::Fetched>(std::string, http::Headers)> ask) {
  std::map<std::string, std::map<std::string, std::string>> cookies;  // by origin, then by name
  for (int hop = 0; hop <= sitemap::kMaxRedirects; ++hop) {
    auto& jar = cookies[std::string(origin_of(url))];
    http::Headers headers;
    for (const auto& [name, cookie] : jar) {
      if (headers.empty()) {
        headers.emplace_back("cookie", cookie);
      } else {
        headers[0].second += "; " + cookie;
      }
    }
    http::Fetched answer = co_await ask(url, std::move(headers));
    for (const auto& [name, value] : answer.headers) {
      if (name == "set-cookie") jar[value.substr(0, value.find('='))] = value.substr(0, value.find(';'));
    }
    if (!redirects(answer)) co_return Download{std::move(url), std::move(answer)};
    const auto next = normalize_url(resolve_url(url, http::header(answer.headers, "location")).value_or(""));
    if (!next || next->size() > kMaxUrlBytes) {
      co_return Download{std::move(url),
                         not_sent("it redirects to something that is not an http or https URL")};
    }
    url = *next;
  }
  co_return Download{std::move(url),
                     not_sent(fmt::format("it redirects more than {} times", sitemap::kMaxRedirects))};
}

http::Fetched not_sent(std::string why) {
  return {.failure = Failure::transport, .error = std::move(why)};
}

}  // namespace prerenderd
