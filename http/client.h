#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>

#include "http/loop.h"
#include "http/message.h"

namespace prerenderd::http {

struct Fetch {
  std::string method = "GET";
  std::string url;
  Headers headers;
  std::string body;
  std::chrono::milliseconds timeout{10'000};
  std::size_t max_bytes = 4UL << 20;
  // If false, the body comes as it was sent, and the caller sets accept-encoding itself.
  bool decompress = true;
  // Refuses to connect to a loopback, private or link-local address, whatever the name resolves to.
  bool public_only = false;
  // "host:port" to connect to in place of the URL's own, which Host and TLS keep.
  std::string connect_to;
  // AWS Signature Version 4, if `scope` is set.
  struct {
    std::string scope;  // "REGION:SERVICE"
    std::string key_id;
    std::string secret;
  } signature;
};

struct Fetched {
  enum class Failure { none, timeout, too_large, refused_address, transport };

  Failure failure = Failure::none;
  std::string error;  // why, in words
  int status = 0;
  Headers headers;
  std::string body;  // after a failure, what had arrived

  bool ok() const { return failure == Failure::none; }
};

// Outbound HTTP on the loop. It follows no redirect and keeps no cookie.
class Client {
 public:
  explicit Client(Loop& loop);
  ~Client();

  Task<Fetched> fetch(Fetch request);
  // Fails every fetch in flight, and all later ones.
  void abort();

 private:
  class Multi;
  std::unique_ptr<Multi> multi_;
};

}  // namespace prerenderd::http
