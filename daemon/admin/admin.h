#pragma once

#include "daemon/admin/call.h"

namespace prerenderd::admin {

// The admin listener: health, metrics, the status page and the JSON API.
class Admin : public Role, private http::Handler {
 public:
  explicit Admin(const Services& services);

  std::uint16_t port() const { return server_.port(); }
  Task<> run() override;
  Task<> abort() override;

 private:
  bool trusts(const http::Request& request) override;
  std::optional<http::Response> answer_now(const http::Request& request) override;
  Task<http::Response> answer(const http::Request& request) override;
  Task<http::Response> dispatch(const http::Request& request);

  Services services_;
  http::Server server_;
};

}  // namespace prerenderd::admin
