#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/settings.h"
#include "http/loop.h"
#include "scheduler/render/capture.h"

namespace prerenderd {

struct RenderRequest {
  std::string url;  // normalised
  std::vector<Device> devices;
  std::string wait_for;
  bool record_requests = false;  // fill Render::seen
  // Data requests for which this gives true fail as if the network were down, and reach no server.
  std::function<bool(const SeenRequest&)> without;
};

// The settings in force, which a reload replaces.
using CurrentSettings = std::function<std::shared_ptr<const config::Settings>()>;

// Turns a URL into captures. It knows nothing of leases or storage.
class Renderer {
 public:
  virtual ~Renderer() = default;

  // Ends within render.timeout per device plus a few seconds. Failures are in the result.
  virtual Task<Render> render(RenderRequest request) = 0;
  // Fails what is in flight and leaves no child process.
  virtual Task<> close() = 0;
};

}  // namespace prerenderd
