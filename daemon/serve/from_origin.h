#pragma once

#include <variant>

#include "daemon/node/node.h"
#include "http/server.h"

namespace prerenderd::serve {

struct OriginFailure {
  std::string why;
};
using OriginAnswer = std::variant<http::Response, OriginFailure>;

// The origin's own answer for a normalised URL, made safe to pass on. Nothing of the caller's is sent.
Task<OriginAnswer> from_origin(Node& node, std::string url, bool gzip);

}  // namespace prerenderd::serve
