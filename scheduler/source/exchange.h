#pragma once

#include <string>
#include <string_view>

#include "scheduler/render/capture.h"

namespace prerenderd {

// What a probe sends.
struct SourceRequest {
  std::string method = "GET";
  std::string url;
  std::string body;
  Headers headers;
};

// What it gets back, with redirects not followed.
struct Answer {
  int status = 200;
  std::string_view content_type;
  std::string_view body;
  std::string_view location;

  bool ok() const { return status >= 200 && status < 300; }
  bool gone() const { return status == 404 || status == 410; }
  bool moved() const { return (status == 301 || status == 308) && !location.empty(); }
  // The value of a page that is gone or moved.
  std::string status_text() const {
    return std::to_string(status) + (moved() ? " to " + std::string(location) : "");
  }
};

}  // namespace prerenderd
