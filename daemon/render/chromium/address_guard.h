#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/settings.h"
#include "daemon/render/chromium/resolver.h"
#include "http/loop.h"
#include "metrics/registry.h"

namespace prerenderd::chromium {

// One tab's only way to the network: a SOCKS5 proxy on loopback that connects to the configured origins
// and to public addresses. It looks names up itself and connects to the very address it checked, so no
// kind of request, redirect or changing DNS answer gets round it. Destroying it cuts every connection.
class AddressGuard {
 public:
  struct Allowed {
    std::vector<std::string> origins;
    std::vector<std::string> site_origins;  // those of them that are reached at `connect_to`, if it is set
    config::Endpoint connect_to;
  };

  AddressGuard(Loop& loop, TaskGroup& tasks, Resolver& resolver, Allowed allowed, metrics::Counter& refused);
  ~AddressGuard();

  // It carries bytes only between open() and shut(). A connection that stays silent meanwhile is kept for the
  // next visit, unless `cut`.
  void open();
  void shut(bool cut);

  // As Chromium's proxy setting.
  std::string proxy() const;
  // Why the last connection to a configured origin failed, or "". SOCKS cannot tell the browser.
  const std::string& origin_error() const;
  // The last private host and port that was refused, or "".
  const std::string& refused_endpoint() const;

 private:
  class Proxy;
  std::shared_ptr<Proxy> proxy_;
};

}  // namespace prerenderd::chromium
