#include "scheduler/source/answer.h"

#include <fmt/format.h>

#include <algorithm>

#include "scheduler/base/headers.h"
#include "scheduler/render/status.h"

namespace prerenderd {

SourceRequest with_credentials(SourceRequest request, const Credentials& credentials) {
  for (const std::string& parameter : credentials.parameters)
    request.url.append(request.url.find('?') == std::string::npos ? "?" : "&").append(parameter);
  for (const auto& [name, value] : credentials.headers) {
    // Only cookies can be on both sides.
    const auto same = std::ranges::find(request.headers, name, &Headers::value_type::first);
    if (same == request.headers.end()) {
      request.headers.emplace_back(name, value);
    } else {
      same->second += "; " + value;
    }
  }
  return request;
}

bool Answer::moved() const {
  return is_redirect(status) && !location.empty() && !from_firewall;
}

std::string Answer::status_text() const {
  if (!moved()) return std::to_string(status);
  // A temporary redirect, as to a login, often carries a new token each time.
  const bool lasting = status == 301 || status == 308;
  return fmt::format("{} to {}", status, lasting ? location : location.substr(0, location.find('?')));
}

Answer answer_of(int status, const Headers& headers, std::string_view body) {
  const std::string_view range = header_value(headers, "content-range");
  return {.status = status,
          .content_type = header_value(headers, "content-type"),
          .body = body,
          .location = header_value(headers, "location"),
          .total = range.empty() ? header_value(headers, "x-total-count") : range,
          .from_firewall = is_from_firewall(status, headers)};
}

Answer answer_of(const SeenRequest& seen) {
  return answer_of(seen.status, seen.response_headers, seen.response_body);
}

bool is_from_firewall(int status, const Headers& headers) {
  // ModSecurity refuses with a 406 page.
  if (status == 406 && header_value(headers, "content-type").find("json") == std::string_view::npos)
    return true;
  return std::ranges::any_of(headers, [](const auto& header) {
    return header.first == "x-amzn-waf-action" || header.first == "cf-mitigated" ||
           header.first == "x-vercel-mitigated";
  });
}

}  // namespace prerenderd
