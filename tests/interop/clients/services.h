#pragma once

#include <map>
#include <mutex>
#include <set>

#include "scheduler/url/url.h"
#include "support/app.h"

namespace prerenderd::test {

// The back ends of the apps in apps/, on one origin. Each has its own table of products, and refuses,
// redirects and reports on a request as the real service does.
class Services {
 public:
  using json = nlohmann::json;
  using Reply = Origin::Reply;
  using Request = Origin::Request;

  static std::string key_of(const std::string& app) { return "7f3a9c1b5d8e2c4a6f0b" + app; }

  Services() {
    serve("/rest/v1/products", &Services::supabase_select);
    serve("/rest/v1/rpc/get_product", &Services::supabase_function);
    serve("/rest/v1/rpc/count_view", &Services::supabase_writing_function);
    serve("/spaces/shop1/environments/master/entries", &Services::contentful);
    serve("/v2/cdn/stories/products/101", &Services::storyblok);
    serve("/v2/cdn/stories/products/102", &Services::storyblok);
    serve("/1/indexes/*/queries", &Services::algolia);
    serve("/api/2026-10/graphql.json", &Services::shopify);
    serve("/apollo", &Services::apollo);
    serve("/persisted", &Services::apollo);
    serve("/urql", &Services::yoga);
    serve("/v2026-01-01/data/query/production", &Services::sanity);
  }

  const Origin& origin() const { return origin_; }

  void set_price(const std::string& app, int id, int price) {
    const std::scoped_lock lock(mutex_);
    prices_[{app, id}] = price;
    ++cache_version_;
  }

  // What a restart of Apollo Server does.
  void forget_queries() {
    const std::scoped_lock lock(mutex_);
    queries_.clear();
  }

 private:
  static std::string header(const Request& request, std::string_view name) {
    return std::string(http::header(request.headers, name));
  }

  static std::string parameter(const Request& request, const std::string& name) {
    for (std::size_t at = request.target.find('?'); at != std::string::npos;) {
      const std::size_t end = request.target.find('&', at + 1);
      std::string pair = request.target.substr(at + 1, end - at - 1);
      std::ranges::replace(pair, '+', ' ');
      pair = percent_decode(pair);
      if (pair.starts_with(name + "=")) return pair.substr(name.size() + 1);
      at = end;
    }
    return "";
  }

  static int number_in(const std::string& text) { return std::stoi(text.substr(text.size() - 3)); }

  static json graphql_call(const Request& request) {
    if (request.method == "POST") return json::parse(request.body);
    json call{{"query", parameter(request, "query")}};
    for (const char* member : {"variables", "extensions"}) {
      if (const std::string text = parameter(request, member); !text.empty())
        call[member] = json::parse(text);
    }
    return call;
  }

  static Reply graphql_error(const std::string& message, const std::string& code, int status) {
    return json_reply({{"errors", {{{"message", message}, {"extensions", {{"code", code}}}}}}}, status);
  }

  static bool has_supabase_key(const Request& request, const std::string& app) {
    return header(request, "apikey") == key_of(app) &&
           header(request, "authorization") == "Bearer " + key_of(app);
  }

  void serve(const std::string& path, Reply (Services::*service)(const Request&)) {
    origin_.on(path, [this, service](const Request& request) {
      const std::scoped_lock lock(mutex_);
      ++calls_;
      Reply reply = request.method == "OPTIONS" ? Reply{.status = 204} : (this->*service)(request);
      reply.headers.emplace_back("access-control-allow-origin", "*");
      reply.headers.emplace_back("access-control-allow-headers",
                                 header(request, "access-control-request-headers"));
      return reply;
    });
  }

  json product(const std::string& app, int id) {
    return {{"name", fmt::format("Kettle {} of {}", id, app)},
            {"price", prices_.try_emplace({app, id}, 10).first->second}};
  }

  // A timing is often the same twice in a row, and then differs.
  int milliseconds() const { return 1 + calls_ / 50 % 4; }

  Reply supabase_select(const Request& request) {
    if (!has_supabase_key(request, "supabase")) return json_reply({{"message", "No API key found"}}, 401);
    const json row = product("supabase", number_in(parameter(request, "id")));
    const bool single = header(request, "accept") == "application/vnd.pgrst.object+json";
    Reply reply = json_reply(single ? row : json::array({row}));
    reply.headers = {{"content-range", "0-0/*"}};
    return reply;
  }

  Reply supabase_function(const Request& request) {
    if (!has_supabase_key(request, "rpc")) return json_reply({{"message", "No API key found"}}, 401);
    const int id = request.method == "POST" ? json::parse(request.body).at("product_id").get<int>()
                                            : number_in(parameter(request, "product_id"));
    return json_reply(json::array({product("rpc", id)}));
  }

  Reply supabase_writing_function(const Request& request) {
    if (!has_supabase_key(request, "rpc")) return json_reply({{"message", "No API key found"}}, 401);
    if (request.method == "POST") return json_reply(++views_);
    return json_reply({{"code", "25006"}, {"message", "cannot execute UPDATE in a read-only transaction"}},
                      405);
  }

  Reply contentful(const Request& request) {
    if (header(request, "authorization") != "Bearer " + key_of("contentful"))
      return json_reply({{"sys", {{"type", "Error"}, {"id", "AccessTokenInvalid"}}}, {"requestId", calls_}},
                        401);
    const int id = number_in(parameter(request, "fields.sku"));
    const json entry{{"sys", {{"id", std::to_string(id)}, {"type", "Entry"}}},
                     {"fields", product("contentful", id)}};
    Reply reply = json_reply({{"sys", {{"type", "Array"}}},
                              {"total", 1},
                              {"skip", 0},
                              {"limit", 100},
                              {"items", json::array({entry})}});
    reply.type = "application/vnd.contentful.delivery.v1+json";
    return reply;
  }

  // Any edit moves the space's cache version. The CDN keeps what it once answered for a version.
  Reply storyblok(const Request& request) {
    const std::string key = key_of("storyblok");
    if (parameter(request, "token") != key) return json_reply({{"error", "Unauthorized"}}, 401);
    if (const auto cached = stories_.find(request.target); cached != stories_.end())
      return json_reply(cached->second);
    const std::string path = request.target.substr(0, request.target.find('?'));
    if (parameter(request, "cv") != std::to_string(cache_version_)) {
      return {.status = 301,
              .headers = {{"location", origin_.url(fmt::format("{}?cv={}&token={}&version=published", path,
                                                               cache_version_, key))}}};
    }
    return json_reply(
        stories_[request.target] = {{"story", {{"content", product("storyblok", number_in(path))}}},
                                    {"cv", cache_version_},
                                    {"rels", json::array()},
                                    {"links", json::array()}});
  }

  Reply algolia(const Request& request) {
    if (parameter(request, "x-algolia-api-key") != key_of("algolia") ||
        parameter(request, "x-algolia-application-id") != "SHOP")
      return json_reply({{"message", "Invalid Application-ID or API key"}, {"status", 403}}, 403);
    if (request.method != "POST") return json_reply({{"message", "indexName is not valid"}}, 400);
    const int id = number_in(json::parse(request.body).at("requests").at(0).at("filters"));
    json result{{"hits", json::array({product("algolia", id)})},
                {"nbHits", 1},
                {"processingTimeMS", milliseconds()},
                {"processingTimingsMS", {{"_request", {{"roundTrip", calls_}}}}}};
    if (milliseconds() > 2) result["serverTimeMS"] = milliseconds();
    return json_reply({{"results", json::array({result})}});
  }

  Reply shopify(const Request& request) {
    if (header(request, "x-shopify-storefront-access-token") != key_of("shopify"))
      return graphql_error("", "UNAUTHORIZED", 401);
    if (request.method != "POST") return {.status = 404};
    return json_reply({{"data", {{"product", product("shopify", graphql_call(request)["variables"]["id"])}}},
                       {"extensions", {{"cost", {{"requestedQueryCost", milliseconds()}}}}}});
  }

  Reply apollo(const Request& request) {
    if (header(request, "content-type") != "application/json" &&
        header(request, "apollo-require-preflight").empty() &&
        header(request, "x-apollo-operation-name").empty())
      return graphql_error("This operation has been blocked as a potential CSRF", "BAD_REQUEST", 400);
    json call = graphql_call(request);
    const json hash = call["extensions"]["persistedQuery"]["sha256Hash"];
    if (!call.value("query", "").empty()) {
      if (!hash.is_null()) queries_.insert(hash);
    } else if (!queries_.contains(hash)) {
      return graphql_error("PersistedQueryNotFound", "PERSISTED_QUERY_NOT_FOUND", 200);
    }
    json row =
        product(request.target.starts_with("/apollo") ? "apollo" : "persisted", call["variables"]["id"]);
    row["__typename"] = "Product";
    return json_reply({{"data", {{"product", row}}}});
  }

  Reply yoga(const Request& request) {
    Reply reply =
        json_reply({{"data", {{"product", product("urql", graphql_call(request)["variables"]["id"])}}}});
    reply.type = "application/graphql-response+json; charset=utf-8";
    return reply;
  }

  Reply sanity(const Request& request) {
    if (header(request, "x-sanity-project-id") != "shop1") return json_reply({{"error", "Bad Request"}}, 400);
    return json_reply({{"result", product("sanity", number_in(parameter(request, "$id")))},
                       {"syncTags", {"s1:shop"}},
                       {"ms", milliseconds()}});
  }

  std::mutex mutex_;
  std::map<std::pair<std::string, int>, int> prices_;
  std::map<std::string, json> stories_;
  std::set<json> queries_;
  int cache_version_ = 1'700'000'000;
  int calls_ = 0;
  int views_ = 0;
  Origin origin_;  // last, so that its threads end before what they use
};

}  // namespace prerenderd::test
