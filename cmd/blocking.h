#pragma once

#include <filesystem>
#include <string>

#include "config/settings.h"
#include "daemon/ingest/download.h"
#include "scheduler/render/capture.h"

// The daemon's parts, run once for a command that waits for them.
namespace prerenderd {

// A stand-in for state_dir, which a daemon may be using.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

http::Fetched fetch_now(http::Fetch request);

// `adjust` sees the request of each redirect hop.
Download download_now(std::string url, Duration timeout,
                      const std::function<void(http::Fetch&)>& adjust = nullptr);

struct RenderedOnce {
  Render render;
  int refused_connections = 0;  // to private addresses
};
// With the engine of the settings; Chromium if that is "none". `url` is normalised.
RenderedOnce render_now(config::Settings settings, const std::string& url, Device device);

}  // namespace prerenderd
