#include "scheduler/url/url.h"

#include <arpa/inet.h>
#include <idn2.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <memory>

#include "scheduler/base/ascii.h"

namespace prerenderd {
namespace {

constexpr auto npos = std::string_view::npos;

// Where a character may stand unescaped.
enum Place : std::uint8_t { anywhere = 1, in_path = 2, in_query = 4, in_host = 8 };

constexpr auto kPlaces = [] {
  std::array<std::uint8_t, 256> places{};
  const auto allow = [&](std::string_view characters, int where) {
    for (const unsigned char c : characters) places[c] |= where;
  };
  allow("abcdefghijklmnopqrstuvwxyz0123456789-._", anywhere | in_path | in_query | in_host);
  allow("ABCDEFGHIJKLMNOPQRSTUVWXYZ~", anywhere | in_path | in_query);
  allow("!$&()*+,;=:@/", in_path | in_query);
  allow("'", in_path);  // browsers escape it in a query
  allow("?", in_query);
  return places;
}();

bool allowed(char c, Place place) {
  return (kPlaces[static_cast<unsigned char>(c)] & place) != 0;
}

// The length of the prefix that needs no rewriting.
std::size_t clean_prefix(std::string_view text, Place place) {
  const char* const end = text.data() + text.size();
  const char* at = text.data();
  while (at != end && allowed(*at, place)) ++at;
  return at - text.data();
}

std::optional<char> leading_escape(std::string_view text) {
  if (text.size() < 3 || text[0] != '%') return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ptr != text.data() + 3) return std::nullopt;
  return static_cast<char>(byte);
}

void append_escape(std::string& out, char c) {
  constexpr std::string_view kHex = "0123456789ABCDEF";
  const auto byte = static_cast<unsigned char>(c);
  out += {'%', kHex[byte >> 4], kHex[byte & 15]};
}

// Escapes of reserved characters stay, since "%2F" and "/" name different pages.
bool append_part(std::string& out, std::string_view text, Place place) {
  while (true) {
    const std::size_t clean = clean_prefix(text, place);
    out.append(text.substr(0, clean));
    text.remove_prefix(clean);
    if (text.empty()) return true;
    if (ascii::is_control(text[0])) return false;
    const std::optional<char> escaped = leading_escape(text);
    if (escaped && allowed(*escaped, anywhere)) {
      out += *escaped;
    } else {
      append_escape(out, escaped.value_or(text[0]));
    }
    text.remove_prefix(escaped ? 3 : 1);
  }
}

// Of the path that fills `url` from `start`, where its first slash is.
void remove_dot_segments(std::string& url, std::size_t start) {
  if (url.find("/.", start) == npos) return;
  const std::string path = url.substr(start);
  url.resize(start);
  for (std::size_t at = 0; at < path.size();) {
    const std::size_t end = std::min(path.find('/', at + 1), path.size());
    const std::string_view segment = std::string_view(path).substr(at, end - at);
    if (segment == "/.." && url.size() > start) url.resize(url.rfind('/'));
    if (segment != "/." && segment != "/..") {
      url += segment;
    } else if (end == path.size()) {
      url += '/';
    }
    at = end;
  }
}

std::optional<std::string> ipv6_host(std::string_view bracketed) {
  if (!bracketed.ends_with(']') || std::ranges::any_of(bracketed, ascii::is_control)) return std::nullopt;
  const std::string written(bracketed.substr(1, bracketed.size() - 2));
  in6_addr address{};
  std::array<char, INET6_ADDRSTRLEN> shortest{};
  if (inet_pton(AF_INET6, written.c_str(), &address) != 1) return std::nullopt;
  inet_ntop(AF_INET6, &address, shortest.data(), shortest.size());
  return "[" + std::string(shortest.data()) + "]";
}

std::optional<std::string> named_host(std::string_view written) {
  std::string host = percent_decode(written);
  if (std::ranges::any_of(host, ascii::is_control)) return std::nullopt;
  if (std::ranges::any_of(host, [](unsigned char c) { return c >= 0x80; })) {
    std::uint8_t* encoded = nullptr;
    const int result = idn2_lookup_u8(reinterpret_cast<const std::uint8_t*>(host.c_str()), &encoded,
                                      IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL);
    const std::unique_ptr<std::uint8_t, decltype(&idn2_free)> owner(encoded, idn2_free);
    if (result != IDN2_OK) return std::nullopt;
    host = reinterpret_cast<const char*>(encoded);
  }
  std::ranges::transform(host, host.begin(), ascii::lower);
  if (host.empty() || clean_prefix(host, in_host) != host.size()) return std::nullopt;
  return host;
}

bool append_authority(std::string& out, std::string_view authority, std::uint16_t default_port) {
  const std::size_t colon = authority.find(':', authority.starts_with('[') ? authority.find(']') : 0);
  const std::string_view host = authority.substr(0, colon);
  if (!host.empty() && clean_prefix(host, in_host) == host.size()) {
    out += host;
  } else if (const auto spelled = host.starts_with('[') ? ipv6_host(host) : named_host(host)) {
    out += *spelled;
  } else {
    return false;
  }

  if (colon == npos || colon + 1 == authority.size()) return true;
  std::uint16_t port = 0;
  const char* const end = authority.data() + authority.size();
  const auto parsed = std::from_chars(authority.data() + colon + 1, end, port);
  if (parsed.ec != std::errc() || parsed.ptr != end) return false;
  if (port != default_port) out.append(":").append(std::to_string(port));
  return true;
}

// Cuts `text` at the first `mark`, and returns the rest with the mark.
std::string_view split_off(std::string_view& text, char mark, std::size_t from = 0) {
  const std::string_view rest = text.substr(std::min(text.find(mark, from), text.size()));
  text.remove_suffix(rest.size());
  return rest;
}

// With its colon; 0 if there is none.
std::size_t scheme_length(std::string_view url) {
  if (url.empty() || !ascii::is_letter(url[0])) return 0;
  const auto* const end = std::ranges::find_if_not(url, [](char c) {
    return ascii::is_letter(c) || ascii::is_digit(c) || c == '+' || c == '-' || c == '.';
  });
  return end != url.end() && *end == ':' ? end - url.begin() + 1 : 0;
}

}  // namespace

std::optional<std::string> normalize_url(std::string_view url) {
  url = ascii::trim(url);
  const bool secure = ascii::starts_with_letters(url, "https://");
  if (!secure && !ascii::starts_with_letters(url, "http://")) return std::nullopt;

  std::string out;
  out.reserve(url.size() + 1);
  out = secure ? "https://" : "http://";
  url.remove_prefix(out.size());
  const std::string_view fragment = split_off(url, '#');
  const std::string_view query = split_off(url, '?');
  const std::string_view path = split_off(url, '/');

  if (!append_authority(out, url, secure ? 443 : 80)) return std::nullopt;
  const std::size_t path_start = out.size();
  if (!append_part(out, path.empty() ? "/" : path, in_path)) return std::nullopt;
  remove_dot_segments(out, path_start);
  if (!append_part(out, query, in_query)) return std::nullopt;
  if (fragment.starts_with("#!")) {
    out += '#';
    if (!append_part(out, fragment.substr(1), in_query)) return std::nullopt;
  }
  return out;
}

// RFC 3986, section 5.2.
std::optional<std::string> resolve_url(std::string_view base, std::string_view reference) {
  if (scheme_length(reference) > 0) return std::string(reference);
  const std::size_t scheme = scheme_length(base);
  if (scheme == 0 || !base.substr(scheme).starts_with("//")) return std::nullopt;
  if (reference.starts_with("//")) return std::string(base.substr(0, scheme)).append(reference);

  split_off(base, '#');
  const std::string_view base_query = split_off(base, '?');
  const std::string_view base_path = split_off(base, '/', scheme + 2);
  const std::string_view fragment = split_off(reference, '#');
  std::string_view query = split_off(reference, '?');

  std::string out(base);
  if (reference.empty()) {
    out += base_path;
    if (query.empty()) query = base_query;
  } else {
    if (reference[0] != '/') out += base_path.empty() ? "/" : base_path.substr(0, base_path.rfind('/') + 1);
    out += reference;
    remove_dot_segments(out, base.size());
  }
  return out.append(query).append(fragment);
}

std::string_view origin_of(std::string_view url) {
  return url.substr(0, url.find('/', std::string_view("https://").size()));
}

std::string_view path_of(std::string_view url) {
  const std::string_view rest = path_and_query_of(url);
  return rest.substr(0, rest.find('?'));
}

std::string_view path_and_query_of(std::string_view url) {
  url.remove_prefix(origin_of(url).size());
  return url.substr(0, url.find('#'));
}

std::string_view last_segment_of(std::string_view url) {
  std::string_view path = url.find("#!") == std::string_view::npos ? path_of(url) : url;
  path = path.substr(0, path.find_last_not_of('/') + 1);
  return path.substr(path.rfind('/') + 1);
}

bool names(std::string_view text, std::string_view word) {
  const auto in_word = [&](std::size_t at) {
    return at < text.size() && (ascii::is_letter(text[at]) || ascii::is_digit(text[at]));
  };
  if (word.empty()) return false;
  for (auto at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!in_word(at - 1) && !in_word(at + word.size())) return true;
  }
  return false;
}

std::string percent_decode(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const std::optional<char> escaped = leading_escape(text);
    out += escaped.value_or(text[0]);
    text.remove_prefix(escaped ? 3 : 1);
  }
  return out;
}

std::string percent_encode(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (const char c : text) {
    if (allowed(c, anywhere)) {
      out += c;
    } else {
      append_escape(out, c);
    }
  }
  return out;
}

}  // namespace prerenderd
