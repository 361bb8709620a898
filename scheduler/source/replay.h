#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scheduler/render/capture.h"
#include "scheduler/source/exchange.h"

namespace prerenderd {

// A request of a page, as far as it may be stored and sent again.
struct Replay {
  SourceRequest request;
  std::vector<std::string> parameters;  // those of request.url, each as "name=value"
  std::string operation;                // GraphQL only
  bool credentialed = false;            // what may be a credential was left out
};

inline constexpr std::size_t kMaxReplayUrlBytes = 8UL << 10;
inline constexpr std::size_t kMaxReplayBodyBytes = 64UL << 10;

// Nothing if repeating it might change something, or a credential cannot be taken out of it.
std::optional<Replay> replay_of(const SeenRequest& seen);

}  // namespace prerenderd
