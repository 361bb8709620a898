#include "scheduler/render/directives.h"

#include <algorithm>
#include <charconv>

#include "scheduler/base/headers.h"
#include "scheduler/render/status.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

void erase_header(Headers& headers, std::string_view name) {
  std::erase_if(headers, [&](const auto& header) { return header.first == name; });
}

std::optional<int> declared_status(std::string_view text) {
  int status = 0;
  if (std::from_chars(text.begin(), text.end(), status).ptr != text.end()) return std::nullopt;
  return status >= 200 && status <= 599 ? std::optional(status) : std::nullopt;
}

}  // namespace

std::string media_type(const Headers& headers) {
  const auto value = header_value(headers, "content-type");
  return lower_case(value.substr(0, value.find_first_of("; ")));
}

DocumentKind kind_of_document(int status, const Headers& headers) {
  if (is_redirect(status) && !header_value(headers, "location").empty()) return DocumentKind::redirect;
  const auto type = media_type(headers);
  const bool download = lower_case(header_value(headers, "content-disposition")).starts_with("attachment");
  // With no type the browser decides by the bytes.
  const bool html = !download && (type == "text/html" || type == "application/xhtml+xml" || type.empty());
  if (status >= 400)
    return html && !type.empty() && !is_turned_away(status) ? DocumentKind::page : DocumentKind::status_only;
  return html && status < 204 ? DocumentKind::page : DocumentKind::not_html;
}

void apply_directives(Capture& capture, const Directives& directives, std::string_view url) {
  Headers declared;
  for (const std::string& line : directives.headers) {
    const auto colon = line.find(':');
    if (colon != std::string::npos) declared.emplace_back(line.substr(0, colon), line.substr(colon + 1));
  }
  declared = safe_headers(declared);
  // A page may add to the origin's robots rules and links, and replaces the rest.
  for (const auto& [name, value] : declared) {
    if (name != "x-robots-tag" && name != "link") erase_header(capture.headers, name);
  }
  capture.headers.insert(capture.headers.end(), declared.begin(), declared.end());

  capture.status = declared_status(directives.status).value_or(capture.status);
  if (auto redirect = is_redirect(capture.status) ? redirect_capture(capture.status, capture.headers, url,
                                                                     header_value(declared, "location"))
                                                  : std::nullopt) {
    capture = std::move(*redirect);
    return;
  }
  erase_header(capture.headers, "location");
  capture.headers = safe_headers(capture.headers);
}

std::optional<Capture> redirect_capture(int status, Headers headers, std::string_view url,
                                        std::string_view location) {
  const auto resolved = location.empty() ? std::nullopt : resolve_url(url, location);
  auto target = resolved ? normalize_url(*resolved) : std::nullopt;
  if (!target) return std::nullopt;
  // The site's own spelling is kept where a header can carry it.
  const bool plain =
      std::ranges::all_of(*resolved, [](char letter) { return letter > ' ' && letter < 0x7f; });
  erase_header(headers, "location");
  headers.emplace_back("location", plain ? *resolved : *target);
  Capture capture{.status = status, .headers = safe_headers(headers)};
  if (header_value(capture.headers, "location").empty()) return std::nullopt;
  return capture;
}

bool same_target(const Site& site, std::string_view url, std::string_view other) {
  const auto first = site.key(url);
  const auto second = site.key(other);
  if (std::holds_alternative<UrlKey>(first) && first == second) return true;
  return normalize_url(url) == normalize_url(other);
}

bool router_left(std::string_view url, std::string_view shown) {
  const auto page_of = [](std::string_view normalised) {
    auto path = percent_decode(path_of(normalised));
    if (path.ends_with("/index.html")) path.erase(path.rfind('/'));
    if (path.ends_with('/')) path.pop_back();
    return path;
  };
  const auto normalised = normalize_url(shown);
  return normalised && page_of(url) != page_of(*normalised);
}

}  // namespace prerenderd
