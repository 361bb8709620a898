#pragma once

#include <cstddef>
#include <optional>
#include <set>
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
  bool other_origin = false;  // it is not to a configured origin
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
  bool no_browser = false;  // the failure is no fault of the page
  // Set if the page shows next to nothing after its own data answered that it is gone. Names the request.
  std::string data_gone;
  // The document's last answer, always. If requests are recorded, also data and the site's unversioned
  // scripts. In both lists the configured origins come first, and the limits drop other origins first.
  std::vector<SeenRequest> seen;
  // Those that got no answer, or an error other than 404 and 410, on a retry too.
  std::vector<SeenRequest> failed;
  // Each input of the page that is missing from `seen`, as a phrase such as "a WebSocket to wss://a.example".
  std::set<std::string> unwatched;
};

}  // namespace prerenderd
