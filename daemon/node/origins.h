#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "config/settings.h"
#include "http/client.h"
#include "scheduler/base/time.h"

namespace prerenderd {

// Prerender's nginx configuration leaves a user agent with "Prerender" in it alone.
inline constexpr const char* kUserAgent =
    "Mozilla/5.0 (compatible; Prerender; prerenderd/" PRERENDERD_VERSION ")";

struct Node;

// Adds what every request to a site carries: our user agent, the loop guard, its secret and language, and its
// internal address. `request.url` is normalised.
void address_to_site(const config::Settings& settings, http::Fetch& request);

// The parts of an origin's rate limit. The numbers are stored.
enum class Share {
  pass = 0,   // four fifths: passes and walks
  side = 1,   // one fifth: canary, around a render, repeats
  check = 2,  // at most half, for waiting requests; each of these also spends a turn of the pass
};

constexpr double share_of_rate(Share share) {
  return share == Share::pass ? 0.8 : share == Share::side ? 0.2 : 0.5;
}

// Keeps the whole cluster within probe.rate_per_second for each origin, and heeds its pushback.
class Origins {
 public:
  explicit Origins(Node& node);
  ~Origins();

  // Waits for a turn. False at once if none can come within `patience`, or when the node is stopping.
  // Throws what Database::run throws.
  Task<bool> turn(std::string name, Share share, Duration patience);
  // Sends a request whose turn has come, with our user agent and the origin's headers.
  // `request.url` is normalised. 429, 502, 503, 504 and timeouts slow that origin down.
  Task<http::Fetched> fetch(http::Fetch request);

 private:
  struct Origin;
  Origin& origin(const std::string& name);

  Node& node_;
  std::map<std::string, std::unique_ptr<Origin>> origins_;
};

}  // namespace prerenderd
