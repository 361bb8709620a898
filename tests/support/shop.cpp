#include "support/shop.h"

#include <fmt/format.h>

#include "scheduler/base/ids.h"

namespace prerenderd::test {
namespace {

constexpr const char* kShell =
    R"(<!doctype html><title>Shop</title><div id="app"></div><script src="/app.js"></script>)";
constexpr const char* kScript = R"(
  fetch('/api/products/' + location.pathname.split('/').pop()).then(r => r.json()).then(p => {
    app.textContent = `Kettle ${p.id} costs ${p.price} and is ${p.stock > 0 ? 'in stock' : 'sold out'}`;
  });)";

}  // namespace

Shop::Shop(int products) {
  std::vector<std::string> paths;
  for (int id = 1; id <= products; ++id) {
    products_[id] = {{"id", id}, {"price", 10}, {"stock", 9}};
    paths.push_back(fmt::format("/p/{}", id));
  }
  origin_.list(paths);
  origin_.set("/app.js", {.body = kScript, .type = "text/javascript"});
  origin_.otherwise([this](const Origin::Request& request) { return answer(request); });
}

Origin::Reply Shop::answer(const Origin::Request& request) {
  const std::scoped_lock lock(mutex_);
  if (failure_.status != 0) return failure_;
  if (request.target.starts_with("/p/")) return {.body = kShell};
  if (!request.target.starts_with("/api/products/") || !products_.contains(product_of(request.target)))
    return {.status = 404};

  nlohmann::json product = products_[product_of(request.target)];
  if (stamped_) product["generated_at"] = request.at.time_since_epoch().count();
  Origin::Reply reply{.body = product.dump(), .type = "application/json"};
  if (stamped_) return reply;
  const std::string etag = fmt::format("\"{}\"", stable_hash(reply.body));
  if (http::header(request.headers, "if-none-match") == etag) return {.status = 304};
  reply.headers.emplace_back("etag", etag);
  return reply;
}

std::string Shop::page(int product) const {
  return origin_.url(fmt::format("/p/{}", product));
}

int Shop::product_of(const std::string& url) {
  return static_cast<int>(std::strtol(&url[url.rfind('/') + 1], nullptr, 10));
}

std::string Shop::rule(const std::string& more) const {
  return fmt::format(
      "[[probe.rules]]\nname = 'product'\npath = '^/p/(\\d+)$'\nsource = 'json'\nurl = '{}'\n"
      "fields = {{ price = '/price' }}\n{}",
      origin_.url("/api/products/$1"), more);
}

void Shop::set(int product, const std::string& field, const nlohmann::json& value) {
  const std::scoped_lock lock(mutex_);
  products_[product][field] = value;
}

void Shop::fail_with(int status, http::Headers headers) {
  const std::scoped_lock lock(mutex_);
  failure_ = {.status = status, .headers = std::move(headers)};
}

void Shop::stamp_answers() {
  const std::scoped_lock lock(mutex_);
  stamped_ = true;
}

std::string Shop::text(int product) const {
  const std::scoped_lock lock(mutex_);
  const nlohmann::json& fields = products_.at(product);
  return fmt::format("Kettle {} costs {} and is {}", product, fields["price"].dump(),
                     fields["stock"] > 0 ? "in stock" : "sold out");
}

std::vector<int> Shop::render_due(const Daemon& daemon, int wait_ms) const {
  std::vector<int> rendered;
  nlohmann::json results = nlohmann::json::array();
  for (const auto& job : daemon.lease(100, wait_ms)) {
    rendered.push_back(product_of(job["url"]));
    const nlohmann::json snapshot{{"device", "desktop"}, {"status", 200}, {"html", text(rendered.back())}};
    results.push_back({{"lease", job["lease"]}, {"snapshots", {snapshot}}});
  }
  if (!results.empty()) daemon.post("/v1/leases/results", {{"results", results}});
  return rendered;
}

}  // namespace prerenderd::test
