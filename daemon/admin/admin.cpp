#include "daemon/admin/admin.h"

#include <spdlog/spdlog.h>

#include "daemon/admin/body.h"
#include "daemon/admin/routes.h"
#include "daemon/admin/status_page.h"
#include "http/token.h"
#include "scheduler/base/ascii.h"
#include "storage/postgres/disk.h"

namespace prerenderd::admin {
namespace {

// Room for a batch of results.
constexpr std::size_t kMaxBody = 64UL << 20;
constexpr std::size_t kParseOnLoopBytes = 4096;

std::string_view path_of_request(const http::Request& request) {
  return request.target.substr(0, request.target.find('?'));
}

void check_access(const http::Request& request, const config::Secret& token) {
  if (!token.empty()) {
    const std::string_view given = request.header("authorization");
    if (ascii::starts_with_letters(given, "bearer ") &&
        http::equal_in_constant_time(ascii::trim(given.substr(7)), token.reveal()))
      return;
    throw Refusal(401, "send admin.token as Authorization: Bearer");
  }
  // With no token, being on this machine is the credential, and a browser would lend it to any page.
  // The Host stops a name that was rebound to loopback; the others stop forms and cross-site fetches.
  static const Pattern loopback(R"((?i)^(localhost|127\.\d+\.\d+\.\d+|\[::1\])(:\d+)?$)");
  const std::string_view host = request.header("host");
  if (!host.empty() && !loopback.matches(host))
    throw Refusal(403, "without admin.token, Host must be a loopback address");
  const std::string_view origin = request.header("origin");
  if (!origin.empty() && origin != fmt::format("http://{}", host))
    throw Refusal(403, "calls from another site's page are refused");
  const std::string_view type = request.header("content-type");
  if (request.method == "POST" && !type.empty() && !ascii::starts_with_letters(type, "application/json")) {
    throw Refusal(415, "send Content-Type: application/json");
  }
}

}  // namespace

Admin::Admin(const Services& services)
    : services_(services),
      server_(services.node.loop, services.node.metrics,
              {.name = "admin",
               .address = services.node.settings->admin.listen.address,
               .port = services.node.settings->admin.listen.port,
               .max_body = kMaxBody,
               .max_connections = 4096,
               .descriptor_share = 0.125},
              *this) {}

Task<> Admin::run() {
  co_await server_.run();
  co_await services_.reports.join();
}

Task<> Admin::abort() {
  server_.abort();
  co_return;
}

bool Admin::trusts(const http::Request& request) try {
  check_access(request, services_.node.settings->admin.token);
  return true;
} catch (const Refusal&) {
  return false;
}

std::optional<http::Response> Admin::answer_now(const http::Request& request) {
  if (request.method != "GET" && request.method != "HEAD") return std::nullopt;
  const Node& node = services_.node;
  const std::string_view path = path_of_request(request);
  if (path == "/metrics") {
    return http::Response{.headers = {{"content-type", "text/plain; version=0.0.4; charset=utf-8"}},
                          .body = node.metrics.scrape()};
  }
  if (path == "/healthz") return http::text_response(200, "ok");
  if (path != "/readyz") return status_page_file(path);
  if (node.loop.stopping()) return http::text_response(503, "stopping");
  if (storage::disk_is_full()) return http::text_response(503, "the database's disk is full");
  return node.membership.database_up() ? http::text_response(200, "ready")
                                       : http::text_response(503, "the database is unreachable");
}

Task<http::Response> Admin::dispatch(const http::Request& request) {
  check_access(request, services_.node.settings->admin.token);
  const std::string_view path = path_of_request(request);
  std::string_view other_method;
  for (const auto& [traffic_class, routes] : {std::pair(http::TrafficClass::worker, worker_routes()),
                                              {http::TrafficClass::operator_, operator_routes()}}) {
    for (const ApiRoute& route : routes) {
      const std::string_view fixed = route.path.substr(0, route.path.find('{'));
      if (fixed == route.path ? path != fixed : !path.starts_with(fixed)) continue;
      other_method = route.method;
      if (request.method != route.method) continue;
      Call call{services_, request, traffic_class, path.substr(fixed.size())};
      if (request.body.size() <= kParseOnLoopBytes) {
        call.body = parse_body(request.body);
      } else {
        const auto slot = co_await call.enter(http::Gate::lookups);
        call.body = co_await services_.node.cpu.run([&] { return parse_body(request.body); });
      }
      co_return co_await route.answer(call);
    }
  }
  if (other_method.empty()) throw Refusal(404, "there is no such call");
  http::Response response = json_response(405, {{"error", fmt::format("use {}", other_method)}});
  response.headers.emplace_back("allow", other_method);
  co_return response;
}

Task<http::Response> Admin::answer(const http::Request& request) {
  http::Response response;
  try {
    co_return co_await dispatch(request);
  } catch (const Refusal& refusal) {
    response = json_response(refusal.status, {{"error", refusal.what()}});
  } catch (const std::runtime_error& error) {
    if (services_.node.membership.database_up() && !request.client_left())
      spdlog::warn("{} {}: {}", request.method, path_of_request(request), error.what());
    response = json_response(503, {{"error", "the database did not answer; try again"}});
  }
  if (response.status == 401) response.headers.emplace_back("www-authenticate", "Bearer");
  if (response.status == 503) response.headers.emplace_back("retry-after", "1");
  co_return response;
}

}  // namespace prerenderd::admin
