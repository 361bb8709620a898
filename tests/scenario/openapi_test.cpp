#include <fmt/format.h>

#include <set>

#include "daemon/admin/routes.h"
#include "support/catch.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"

using namespace prerenderd;
using namespace prerenderd::test;
using nlohmann::json;

namespace {

const json& description() {
  static const json whole = json::parse(read_file(PRERENDERD_SOURCE_DIR "/docs/openapi.json"));
  return whole;
}

json resolved(const json& part) {
  if (!part.contains("$ref")) return part;
  return description().at(json::json_pointer(part["$ref"].get<std::string>().substr(1)));
}

// Stricter than JSON Schema in one way: a member that is not described fails.
void check_fits(const json& value, const json& given, const std::string& place) {
  const json schema = resolved(given);
  INFO(place << " is " << value.dump());
  const json types = schema["type"].is_array() ? schema["type"] : json::array({schema["type"]});
  const auto among = [](const json& list, const json& one) {
    return std::count(list.begin(), list.end(), one) > 0;
  };
  REQUIRE((among(types, value.type_name()) || (value.is_number_integer() && among(types, "integer"))));
  if (schema.contains("enum")) CHECK(among(schema["enum"], value));
  if (value.is_array()) {
    for (const json& item : value) check_fits(item, schema["items"], place + "[]");
  }
  if (!value.is_object()) return;
  for (const json& name : schema.value("required", json::array()))
    CHECK(value.contains(name.get<std::string>()));
  for (const auto& [name, member] : value.items()) {
    check_fits(
        member,
        schema.contains("properties") ? schema["properties"].at(name) : schema.at("additionalProperties"),
        fmt::format("{}.{}", place, name));
  }
}

}  // namespace

TEST_CASE("the OpenAPI file describes every route, and what each really answers", "[openapi]") {
  Shop shop(1);
  Postgres postgres;
  const Daemon daemon(
      {shop.origin().url(), postgres.url(), {"render.engine=none", "probe.interval=100ms"}, shop.rule()});

  std::set<std::string> called;
  const auto call = [&](const std::string& method, const std::string& path, const json& body = nullptr,
                        const std::string& concrete = "") {
    const json& operation = description()["paths"].at(path).at(method == "GET"    ? "get"
                                                               : method == "POST" ? "post"
                                                                                  : "delete");
    const auto schema_of = [](const json& part) -> json {
      return resolved(part)["content"]["application/json"]["schema"];
    };
    if (!body.is_null()) check_fits(body, schema_of(operation.at("requestBody")), "the body");
    const Fetched answer = daemon.call(method, concrete.empty() ? path : concrete, body);
    json parsed = json::parse(answer.body);
    const bool done = answer.status < 400;
    check_fits(parsed, schema_of(operation["responses"].at(done ? std::to_string(answer.status) : "default")),
               path);
    if (done) called.insert(method + " " + path);
    return parsed;
  };
  const json nothing = json::object();
  const std::string page = shop.page(1);

  const std::string removed = shop.origin().url("/removed");
  daemon.store(removed, "Mug");
  call("POST", "/v1/refresh", {{"urls", {page}}});
  const json lease = call("POST", "/v1/leases", {{"wait_ms", 60'000}})["jobs"].at(0)["lease"];
  call("POST", "/v1/leases/renew", {{"leases", {lease, "wrong"}}});
  const json snapshot{
      {"device", "desktop"}, {"status", 200}, {"headers", {{"link", "a"}}}, {"html", "Kettle"}};
  call("POST", "/v1/leases/results", {{"results", {{{"lease", lease}, {"snapshots", {snapshot}}}}}});
  daemon.await_metric(kPasses, daemon.metric(kPasses) + 2);
  shop.set(1, "price", 12);
  call("POST", "/v1/leases/results",
       {{"results", {{{"lease", daemon.await_jobs(1)[0]["lease"]}, {"error", "no"}}}}});
  const json id = call("POST", "/v1/invalidations", {{"prefix", page}, {"withhold", true}})["id"];

  call("POST", "/v1/accept", {{"prefix", page}});

  const json removal = call("POST", "/v1/removals", {{"url", removed}})["id"];
  daemon.page(removed);
  daemon.await_metric(R"(batch_flush_size_count{batch="crawls"})", 1);
  for (const auto& [path, list] : {std::pair("/v1/pages", "pages"),
                                   {"/v1/audit", "findings"},
                                   {"/v1/crawls", "crawls"},
                                   {"/v1/crawlers", "unlisted"},
                                   {"/v1/events", "events"}})
    CHECK(!call("GET", path)[list].empty());

  const json status = call("GET", "/v1/status");
  for (const char* list :
       {"nodes", "invalidations", "removals", "sites", "recent_changes", "recent_failures"})
    CHECK(!status[list].empty());
  CHECK(!call("GET", "/v1/history")["history"].empty());
  CHECK(!call("GET", "/v1/targets", nullptr, "/v1/targets?url=" + page)["sources"].empty());
  CHECK(call("GET", "/v1/targets").contains("error"));
  call("GET", "/v1/snapshots", nullptr, "/v1/snapshots?url=" + page);
  call("DELETE", "/v1/removals/{id}", nullptr, "/v1/removals/" + removal.dump());
  call("DELETE", "/v1/invalidations/{id}", nullptr, "/v1/invalidations/" + id.dump());
  for (const char* path : {"/v1/pause", "/v1/resume", "/v1/sitemaps/walk"}) call("POST", path, nothing);

  std::set<std::string> routes;
  for (const auto group : {admin::operator_routes(), admin::worker_routes()}) {
    for (const admin::ApiRoute& route : group) routes.insert(fmt::format("{} {}", route.method, route.path));
  }
  CHECK(called == routes);
  std::size_t described = 0;
  for (const auto& [path, methods] : description()["paths"].items()) {
    if (path.starts_with("/v1/"))
      described += methods.size();
    else
      CHECK(daemon.call("GET", path).status == 200);
  }
  CHECK(described == routes.size());
}
