#include "http/response_head.h"

#include <boost/beast/http/status.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "scheduler/serve/negotiation.h"

namespace prerenderd::http {
namespace {

const std::string& date_line() {
  thread_local std::time_t second = 0;
  thread_local std::string line;
  if (const std::time_t now = std::time(nullptr); now != second) {
    second = now;
    line = "Date: " + http_date(WallTime(std::chrono::seconds(now))) + "\r\n";
  }
  return line;
}

char printable(char c) {
  return static_cast<unsigned char>(c) < ' ' || c == '\x7f' ? ' ' : c;
}

}  // namespace

void append_header(std::string& head, std::string_view name, std::string_view value) {
  const std::size_t start = head.size();
  head.append(name).append(": ").append(value);
  const std::span<char> line = std::span(head).subspan(start);
  std::ranges::transform(line, line.begin(), printable);
  bool starts_word = true;
  for (char& c : line.first(name.size())) {
    if (starts_word && c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
    starts_word = c == '-';
  }
  head += "\r\n";
}

void write_head(std::string& head, const Response& response, Persistence persistence) {
  namespace beast = boost::beast::http;
  const beast::status known = beast::int_to_status(response.status);
  head = "HTTP/1.1 ";
  head += fmt::format_int(response.status).c_str();
  head += ' ';
  if (known != beast::status::unknown) head += std::string_view(beast::obsolete_reason(known));
  head += "\r\n";
  head += date_line();
  head += response.shared.head;
  for (const auto& [name, value] : response.headers) append_header(head, name, value);
  if (allows_body(response.status)) {
    head += "Content-Length: ";
    head += fmt::format_int(response.body.size() + response.shared.body.size()).c_str();
    head += "\r\n";
  }
  if (persistence == Persistence::close) head += "Connection: close\r\n";
  if (persistence == Persistence::announced) head += "Connection: keep-alive\r\n";
  head += "\r\n";
}

}  // namespace prerenderd::http
