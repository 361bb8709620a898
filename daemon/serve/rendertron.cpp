#include "daemon/serve/rendertron.h"

#include <fmt/format.h>

#include "scheduler/url/url.h"

namespace prerenderd::serve {
namespace {

// A snapshot has it among its prebuilt lines, and an origin's answer among its headers.
std::string_view location_of(const http::Response& response) {
  constexpr std::string_view kStart = "\r\nlocation: ";
  const std::size_t start = response.shared.head.find(kStart);
  if (start == std::string_view::npos) return http::header(response.headers, "location");
  const std::string_view rest = response.shared.head.substr(start + kStart.size());
  return rest.substr(0, rest.find('\r'));
}

// Of the characters that mean something in a quoted attribute, a normalised URL has only "&".
std::string redirecting_page(std::string_view normal_url) {
  std::string url;
  for (const char c : normal_url) url.append(c == '&' ? "&amp;" : std::string(1, c));
  return fmt::format(R"(<!DOCTYPE html><meta http-equiv="refresh" content="0; url={0}">)"
                     R"(<link rel="canonical" href="{0}"><title>Moved</title><a href="{0}">{0}</a>)",
                     url);
}

}  // namespace

void steer_redirect(const config::Settings& settings, std::string_view url, http::Response& response) {
  if (response.status / 100 != 3) return;
  const std::string_view location = location_of(response);
  if (location.empty()) return;
  const std::optional<std::string> next = normalize_url(resolve_url(url, location).value_or(""));
  if (!next) {
    response = http::text_response(502, "The page redirects to something that is not an http or https URL.");
    return;
  }
  response = {response.status, {{"cache-control", "private, no-cache"}}};
  if (settings.site.has_origin(origin_of(*next))) {
    // It is relative to /render/, wherever a proxy has mounted that.
    response.headers.emplace_back("location", percent_encode(*next));
  } else {
    response.status = 200;
    response.headers.emplace_back("content-type", "text/html; charset=utf-8");
    response.body = redirecting_page(*next);
  }
}

}  // namespace prerenderd::serve
