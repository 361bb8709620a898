#pragma once

#include <string>

#include "http/server.h"

namespace prerenderd::http {

enum class Persistence { close, implied, announced };

constexpr bool allows_body(int status) {
  return status >= 200 && status != 204 && status != 304;
}

// Appends "Name: value\r\n". Control characters become spaces, so no value can start a line of its own.
void append_header(std::string& head, std::string_view name, std::string_view value);
// Replaces `head` with all that precedes the body.
void write_head(std::string& head, const Response& response, Persistence persistence);

}  // namespace prerenderd::http
