#pragma once

#include <array>

#include "daemon/node/node.h"
#include "http/server.h"

namespace prerenderd::serve {

enum class Refusal {
  no_token,
  wrong_token,
  invalid_url,
  long_url,
  foreign_origin,
  loop,
  shed,
  origin_failed
};

// Nothing if `given` will do.
std::optional<Refusal> check_token(const config::Settings& settings, std::string_view given);

// Words, counts and logs refusals.
class Refusals {
 public:
  explicit Refusals(metrics::Catalogue& metrics) : metrics_(metrics) {}

  // Middleware hands our status to the crawler, and a 4xx takes the page out of the index. So a crawler
  // gets a 5xx for every refusal. `detail` goes to the log alone.
  http::Response refuse(Refusal refusal, bool crawler, std::string_view detail = {});

 private:
  metrics::Catalogue& metrics_;
  std::array<std::array<Instant, 2>, 8> quiet_until_{};  // by refusal, then by `crawler`
};

}  // namespace prerenderd::serve
