#pragma once

#include <string>
#include <string_view>

#include "http/message.h"

namespace prerenderd::test {

// A connection to a loopback port that sends bytes exactly as given. Every wait ends after 30 s.
class Wire {
 public:
  struct Answer {
    int status = 0;  // 0 if the connection ended first
    http::Headers headers;
    std::string body;

    std::string operator[](std::string_view name) const { return std::string(http::header(headers, name)); }
  };

  explicit Wire(int port);
  Wire(const Wire&) = delete;
  ~Wire();

  Wire& send(std::string_view bytes);
  // `headers` are whole lines.
  Wire& get(std::string_view target, std::string_view headers = "");
  // Reads a body of Content-Length bytes, unless the request was HEAD.
  Answer answer(bool head_only = false);
  // Whether the peer closes with nothing more to say.
  bool ends();

 private:
  bool receive();

  int socket_;
  std::string input_;
};

// A loopback port that is kept free, for programs that cannot report the one they chose.
int free_port();
bool accepts_connections(int port);

}  // namespace prerenderd::test
