#include "scheduler/serve/negotiation.h"

#include <charconv>
#include <optional>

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

bool may_be_html(std::string_view content_type) {
  const std::string_view type = next_item(content_type, ';');
  return type.empty() || ascii::same_letters(type, "text/html") ||
         ascii::same_letters(type, "application/xhtml+xml");
}

}  // namespace prerenderd
