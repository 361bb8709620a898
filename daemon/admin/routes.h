#pragma once

#include <span>
#include <string_view>

#include "daemon/admin/call.h"

namespace prerenderd::admin {

struct ApiRoute {
  std::string_view method;
  std::string_view path;  // may end in {id}
  Task<http::Response> (*answer)(Call& call);
};

std::span<const ApiRoute> operator_routes();
std::span<const ApiRoute> worker_routes();

}  // namespace prerenderd::admin
