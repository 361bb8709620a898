#include "scheduler/serve/negotiation.h"

#include <fmt/chrono.h>

#include <charconv>
#include <ctime>

#include "scheduler/base/ascii.h"

namespace prerenderd {
namespace {

std::string_view next_item(std::string_view& list, char separator) {
  const std::size_t end = list.find(separator);
  const std::string_view item = ascii::trim(list.substr(0, end));
  list = end == std::string_view::npos ? std::string_view() : list.substr(end + 1);
  return item;
}

// A weight that cannot be read is 0: every client can take an uncompressed answer.
double weight(std::string_view parameters) {
  while (!parameters.empty()) {
    std::string_view value = next_item(parameters, ';');
    if (!ascii::same_letters(next_item(value, '='), "q")) continue;
    value = ascii::trim(value);
    double q = 0;
    std::from_chars(value.data(), value.data() + value.size(), q);
    return q;
  }
  return 1;
}

std::string_view opaque(std::string_view etag) {
  return etag.starts_with("W/") ? etag.substr(2) : etag;
}

}  // namespace

bool prefers_markdown(std::string_view accept) {
  std::optional<double> markdown;
  std::optional<double> html;
  std::optional<double> any_text;
  double anything = 0;
  bool html_is_first = false;
  while (!accept.empty()) {
    std::string_view parameters = next_item(accept, ',');
    const std::string_view type = next_item(parameters, ';');
    if (!markdown && ascii::same_letters(type, "text/markdown")) {
      markdown = weight(parameters);
      html_is_first = html.has_value();
    }
    if (!html && ascii::same_letters(type, "text/html")) html = weight(parameters);
    if (ascii::same_letters(type, "text/*")) any_text = weight(parameters);
    if (type == "*/*") anything = weight(parameters);
  }
  const double ours = markdown.value_or(0);
  const double rival = html.value_or(any_text.value_or(anything));
  return ours > 0 && (html_is_first ? ours > rival : ours >= rival);
}

bool prefers_gzip(std::string_view accept_encoding) {
  std::optional<double> gzip;
  std::optional<double> identity;
  double others = 0;
  while (!accept_encoding.empty()) {
    std::string_view parameters = next_item(accept_encoding, ',');
    const std::string_view coding = next_item(parameters, ';');
    if (ascii::same_letters(coding, "gzip") || ascii::same_letters(coding, "x-gzip"))
      gzip = weight(parameters);
    if (ascii::same_letters(coding, "identity")) identity = weight(parameters);
    if (coding == "*") others = weight(parameters);
  }
  return gzip.value_or(others) > 0 && gzip.value_or(others) >= identity.value_or(others);
}

bool matches_etag(std::string_view if_none_match, std::string_view etag) {
  while (!if_none_match.empty()) {
    const std::string_view given = next_item(if_none_match, ',');
    if (given == "*" || opaque(given) == opaque(etag)) return true;
  }
  return false;
}

std::string http_date(WallTime time) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  return fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", fmt::gmtime(seconds));
}

std::optional<WallTime> read_http_date(std::string_view text) {
  const std::string whole(text);
  for (const char* form : {"%a, %d %b %Y %T GMT", "%a, %d-%b-%y %T GMT", "%a %b %d %T %Y"}) {
    std::tm parts{};
    if (::strptime(whole.c_str(), form, &parts) == whole.c_str() + whole.size())
      return WallTime(std::chrono::seconds(::timegm(&parts)));
  }
  return std::nullopt;
}

bool may_be_html(std::string_view content_type) {
  const std::string_view type = next_item(content_type, ';');
  return type.empty() || ascii::same_letters(type, "text/html") ||
         ascii::same_letters(type, "application/xhtml+xml");
}

}  // namespace prerenderd
