#pragma once

#include <string>
#include <string_view>

#include "http/message.h"

namespace prerenderd::test {

struct Fetched {
  int status = 0;  // 0: no answer
  http::Headers headers;
  std::string body;

  std::string header(std::string_view name) const { return std::string(http::header(headers, name)); }
  bool has(std::string_view text) const { return body.find(text) != std::string::npos; }
};

// One blocking request on a connection that this thread keeps. The URL goes out byte for byte.
Fetched fetch(const std::string& method, const std::string& url, const http::Headers& headers = {},
              const std::string& body = "");

}  // namespace prerenderd::test
