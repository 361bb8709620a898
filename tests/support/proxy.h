#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/nginx.h"
#include "support/program.h"

namespace prerenderd::test {

struct ProxyOptions {
  std::string name;   // as `prerenderd proxy-config` takes it
  int port = 0;       // where it listens, on loopback
  int site_port = 0;  // what serves the site
  int daemon_port = 0;
  std::string origins;  // site.origins, with commas between
  std::string token;
};

// A real proxy that runs what `prerenderd proxy-config` writes, set up as the manual says. Throws, with the
// proxy's output, if it does not come up.
class Proxy {
 public:
  explicit Proxy(const ProxyOptions& options);

 private:
  void write_config(const ProxyOptions& options) const;

  Scratch scratch_;
  std::optional<Nginx> nginx_;
  std::optional<Program> program_;
};

// With every `from` replaced.
std::string replaced(std::string text, const std::string& from, const std::string& to);

}  // namespace prerenderd::test
