#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/render/device.h"

namespace prerenderd {

using Headers = std::vector<std::pair<std::string, std::string>>;  // names in lower case

inline constexpr std::size_t kMaxSnapshotBytes = 16UL << 20;
inline constexpr std::size_t kMaxSourceBytes = 4UL << 20;
inline constexpr std::size_t kMaxSourcesPerPage = 32;

// What a renderer made of a page on one device.
struct Capture {
  Device device = Device::desktop;
  int status = 200;
  Headers headers;
  std::string html;
};

// A document, data or script request that a page made, with the answer it got.
struct SeenRequest {
  bool document = false;
  bool script = false;
  std::string method = "GET";
  std::string url;
  Headers request_headers;  // as sent, cookies included; never stored as they are
  std::string request_body;
  int status = 200;  // 0 if it got none
  Headers response_headers;
  std::string response_body;
};

struct RenderFailure {
  enum class Kind {
    failed,       // the renderer broke
    rejected,     // the page loaded, but is not fit to store
    origin_down,  // no answer from the origin
    not_html,
  };
  Kind kind = Kind::failed;
  std::string reason;
};

struct Render {
  std::vector<Capture> captures;  // one per device, unless it failed
  std::optional<RenderFailure> failure;
  bool no_browser = false;          // the failure is no fault of the page
  std::string doubt;                // why the captures are to be believed only once it has lasted
  std::vector<SeenRequest> seen;    // to site.origins and site.api_origins only
  std::vector<SeenRequest> failed;  // likewise: those that got an error or no answer, on a retry too
  bool saw_all = true;              // false if a data request to those origins is missing from `seen`
  std::vector<std::string> other_data_origins;  // origins that gave data but are not configured
};

}  // namespace prerenderd
