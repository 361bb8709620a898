#include <fmt/format.h>

#include <unordered_map>

#include "daemon/admin/routes.h"
#include "daemon/node/poller.h"
#include "scheduler/base/headers.h"
#include "scheduler/pacing/poll_backoff.h"
#include "storage/claims.h"

namespace prerenderd::admin {
namespace {

using http::Gate;
using http::Response;
using nlohmann::json;
using storage::Connection;

constexpr std::size_t kMaxJobs = 1000;
constexpr std::int64_t kMaxWaitMs = 60'000;
constexpr const char* kBadLease = "the lease is wrong, expired or already used";

std::vector<LeaseToken> tokens_of(const std::vector<Lease>& leases) {
  std::vector<LeaseToken> tokens;
  tokens.reserve(leases.size());
  for (const Lease& lease : leases) tokens.push_back(lease.token);
  return tokens;
}

Task<std::vector<Lease>> wait_for_leases(Call& call, int limit, Instant deadline) {
  Node& node = call.services.node;
  Signal& due = node.wakeups.signal(Topic::render);
  const http::Request::Watch watch(call.request, due);
  PollBackoff backoff;
  http::Slot waiting;
  while (!node.loop.stopping() && !call.request.client_left()) {
    const auto seen = due.generation();
    auto slot = co_await call.enter(Gate::lookups);
    node.metrics.polls("render").Increment();
    auto claimed = co_await call.services.claims.claim(limit, node.settings->render.lease);
    slot.reset();
    if (!claimed.leases.empty() || Clock::now() >= deadline) co_return std::move(claimed.leases);
    if (!waiting) waiting = co_await call.enter(Gate::misses);
    const Duration wait =
        std::min(backoff.next(node.settings->poll.fast, poll_ceiling(node)), claimed.next.value_or(1h));
    co_await due.wait(seen, std::min(deadline, Clock::now() + wait));
  }
  co_return std::vector<Lease>{};
}

Task<Response> lease(Call& call) {
  Node& node = call.services.node;
  const auto limit = static_cast<int>(
      std::min<std::int64_t>(integer_member(call.body, "limit", 1, INT32_MAX, 100), kMaxJobs));
  const Duration wait(std::min(integer_member(call.body, "wait_ms", 0, INT32_MAX, 0), kMaxWaitMs));
  const auto leases = co_await wait_for_leases(call, limit, Clock::now() + wait);
  co_await call.services.claims.probe_before(leases);
  if (call.request.client_left() && !leases.empty()) {
    co_await node.database.run([&](Connection& db) { storage::release_leases(db, tokens_of(leases)); });
    node.wakeups.announce(Topic::render);
  }

  json devices = json::array();
  for (const Device device : node.settings->render.devices) devices.push_back(name_of(device));
  json jobs = json::array();
  for (const Lease& one : leases) {
    json& job = jobs.emplace_back();
    job["lease"] = one.token.text();
    job["url"] = one.url;
    job["devices"] = devices;
    job["expires_at"] = rfc3339(one.expires_at);
    const Route* route = node.settings->site.route(one.url);
    if (route != nullptr && !route->wait_for.empty()) job["wait_for"] = route->wait_for;
  }
  json answer;
  answer["jobs"] = std::move(jobs);
  co_return json_response(200, answer);
}

Task<Response> renew(Call& call) {
  Node& node = call.services.node;
  const json& given = list_member(call.body, "leases", kMaxJobs);
  std::vector<LeaseToken> tokens;
  for (const json& text : given) {
    if (!text.is_string()) throw Refusal(400, "\"leases\" must hold strings");
    if (const auto token = LeaseToken::parse(text.get_ref<const std::string&>())) tokens.push_back(*token);
  }
  const Duration length = node.settings->render.lease;
  const auto slot = co_await call.enter(Gate::lookups);
  json answer{{"renewed", json::array()}, {"rejected", json::array()}};
  std::set<std::string> renewed;
  for (const Lease& one : co_await node.database.run(
           [&](Connection& db) { return storage::renew_leases(db, tokens, length); })) {
    answer["renewed"].push_back(
        {{"lease", *renewed.insert(one.token.text()).first}, {"expires_at", rfc3339(one.expires_at)}});
  }
  for (const json& text : given) {
    if (!renewed.contains(text.get<std::string>()))
      answer["rejected"].push_back({{"lease", text}, {"reason", kBadLease}});
  }
  co_return json_response(200, answer);
}

Headers read_headers(const json& object, const std::string& name) {
  static const json none = json::object();
  Headers headers;
  for (const auto& [key, value] : member(object, name, &json::is_object, &none).items()) {
    if (!value.is_string()) throw Refusal(400, fmt::format("\"{}\" must hold strings", name));
    headers.emplace_back(lower_case(key), value.get<std::string>());
  }
  return headers;
}

Render read_render(const json& result) {
  Render render;
  if (result.contains("error") && !result["error"].is_null()) {
    render.failure = {RenderFailure::Kind::failed, "the worker says: " + text_member(result, "error")};
    return render;
  }
  for (const json& snapshot : list_member(result, "snapshots", kDeviceNames.size())) {
    const auto device = device_named(text_member(snapshot, "device"));
    if (!device) throw Refusal(400, "\"device\" must be desktop, mobile or tablet");
    render.captures.push_back({*device, static_cast<int>(integer_member(snapshot, "status", 100, 599)),
                               read_headers(snapshot, "headers"), text_member(snapshot, "html", "")});
  }
  if (!result.contains("sources")) return render;
  static const json no = false;
  for (const json& source : list_member(result, "sources", 4 * kMaxSourcesPerPage)) {
    render.seen.push_back({member(source, "document", &json::is_boolean, &no).get<bool>(), false,
                           text_member(source, "method", "GET"), text_member(source, "url"),
                           read_headers(source, "request_headers"), text_member(source, "request_body", ""),
                           static_cast<int>(integer_member(source, "status", 100, 599, 200)),
                           read_headers(source, "headers"), text_member(source, "body")});
  }
  return render;
}

// One bad result costs the others nothing, and leaves its own lease good for another try.
void read_results(const json& results, std::vector<Finished>& finished, json& rejected) {
  for (const json& result : results) {
    std::string text;
    try {
      text = text_member(result, "lease");
      const auto token = LeaseToken::parse(text);
      if (!token) throw Refusal(400, kBadLease);
      finished.push_back({{*token}, read_render(result)});
    } catch (const Refusal& refusal) {
      rejected.push_back({{"lease", text}, {"reason", refusal.what()}});
    }
  }
}

Task<Response> results(Call& call) {
  Node& node = call.services.node;
  const json& given = list_member(call.body, "results", kMaxJobs);
  const auto slot = co_await call.enter(Gate::lookups);
  std::vector<Finished> finished;
  json rejected = json::array();
  co_await node.cpu.run([&] { read_results(given, finished, rejected); });

  std::vector<LeaseToken> tokens;
  tokens.reserve(finished.size());
  for (const Finished& one : finished) tokens.push_back(one.lease.token);
  std::unordered_map<TargetId, Lease> good;
  for (Lease& one :
       co_await node.database.run([&](Connection& db) { return storage::find_leases(db, tokens); })) {
    good[one.token.target] = std::move(one);
  }
  tokens.clear();
  std::erase_if(finished, [&](Finished& one) {
    const auto found = good.find(one.lease.token.target);
    if (found != good.end() && found->second.token.secret == one.lease.token.secret) {
      one.lease = found->second;
      tokens.push_back(one.lease.token);
      return false;
    }
    node.metrics.lease_results_refused.Increment();
    rejected.push_back({{"lease", one.lease.token.text()}, {"reason", kBadLease}});
    return true;
  });

  const auto verdicts = co_await call.services.completer.complete(std::move(finished));
  if (!verdicts) throw Refusal(503, "the results could not be stored; send them again");
  int accepted = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if ((*verdicts)[i].outcome) {
      ++accepted;
    } else {
      rejected.push_back({{"lease", tokens[i].text()}, {"reason", kBadLease}});
    }
  }
  co_return json_response(200, {{"accepted", accepted}, {"rejected", rejected}});
}

}  // namespace

std::span<const ApiRoute> worker_routes() {
  static constexpr std::array kRoutes{
      ApiRoute{"POST", "/v1/leases", lease},
      ApiRoute{"POST", "/v1/leases/renew", renew},
      ApiRoute{"POST", "/v1/leases/results", results},
  };
  return kRoutes;
}

}  // namespace prerenderd::admin
