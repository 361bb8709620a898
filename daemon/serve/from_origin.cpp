#include "daemon/serve/from_origin.h"

#include <fmt/format.h>

#include "scheduler/base/headers.h"
#include "scheduler/source/answer.h"

namespace prerenderd::serve {
namespace {

constexpr std::size_t kMaxBytes = 32UL << 20;

}  // namespace

Task<OriginAnswer> from_origin(Node& node, std::string url, bool gzip) {
  http::Fetch fetch{
      .timeout = node.settings->serve.origin_timeout, .max_bytes = kMaxBytes, .decompress = !gzip};
  fetch.url = std::move(url);
  address_to_site(*node.settings, fetch);
  fetch.headers.emplace_back("accept", "text/html,*/*;q=0.8");
  fetch.headers.emplace_back("accept-encoding", gzip ? "gzip" : "identity");
  http::Fetched fetched = co_await node.client.fetch(std::move(fetch));
  if (!fetched.ok()) co_return OriginFailure{std::move(fetched.error)};
  if (is_from_firewall(fetched.status, fetched.headers))
    co_return OriginFailure{"a firewall answered; it can let site.secret through"};
  if (fetched.status < 200 || fetched.status >= 500)
    co_return OriginFailure{fmt::format("status {}", fetched.status)};

  http::Response response{fetched.status, safe_headers(fetched.headers), std::move(fetched.body)};
  // An answer that a browser must not sniff or run stays so when it comes through us.
  for (auto& [name, value] : fetched.headers) {
    if (name == "content-type" || name == "content-disposition" || name == "x-content-type-options" ||
        (name == "content-encoding" && !response.body.empty())) {
      response.headers.emplace_back(std::move(name), std::move(value));
    }
  }
  response.headers.emplace_back("cache-control", "no-store");
  response.headers.emplace_back("x-prerenderd-cache", "origin");
  co_return response;
}

}  // namespace prerenderd::serve
