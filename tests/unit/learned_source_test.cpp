#include "scheduler/source/learned_source.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "scheduler/source/sighting.h"
#include "support/catch.h"

namespace prerenderd {
namespace {

using Names = std::vector<std::string>;
constexpr WallTime kNow{1'800'000'000s};

SeenRequest get(const std::string& path) {
  return {.url = "https://shop.example" + path,
          .response_headers = {{"content-type", "application/json"}, {"etag", "\"v1\""}},
          .response_body = R"({"price":9})"};
}

SeenRequest post(const std::string& body) {
  SeenRequest seen = get("/graphql");
  seen.method = "POST";
  seen.request_body = body;
  return seen;
}

SeenRequest graphql(const std::string& query) {
  return post(nlohmann::json{{"query", query}}.dump());
}

LearnedSource learned(const SeenRequest& seen) {
  return learn(seen, kNow).value();
}

LearnedSource document(const std::string& path, const std::string& html) {
  return learned({.document = true,
                  .url = "https://shop.example" + path,
                  .response_headers = {{"content-type", "text/html"}},
                  .response_body = html});
}

Names changed(std::string_view type, std::string_view before, std::string_view after) {
  Names names;
  for (const auto& change :
       differences(learned_fields({200, type, before}).value(), learned_fields({200, type, after}).value())) {
    names.push_back(change.field);
  }
  return names;
}

TEST_CASE("a source starts from the bytes that the render saw", "[probe]") {
  SeenRequest seen = get("/api/products/7");
  seen.request_headers = {{"user-agent", "x"}, {"accept", "*/*"}, {"sec-fetch-mode", "cors"}};
  const LearnedSource source = learned(seen);
  CHECK(source.request.url == seen.url);
  CHECK(source.request.headers == Headers{{"accept", "*/*"}});
  CHECK(source.fields == Fields{{"/price", "9"}});
  CHECK(with_validators({source.fields}, seen.response_headers).etag == "\"v1\"");
  CHECK_FALSE(source.credentialed);
}

TEST_CASE("GraphQL queries are repeated", "[probe]") {
  CHECK(learn(graphql(GENERATE(
                  "{ shop { name } }", "query P($a: In = {b: 1}) { p(a: $a) { ...F } } fragment F on P { x }",
                  "# mutation {\n{ mutation(note: \"} mutation {\") }", R"({ a(b: """ \""" } """) })")),
              kNow));
  CHECK(learn(post(R"([{"query":"{a}"},{"query":"{b}","variables":{"id":"1"}}])"), kNow));
  CHECK(learn(get("/graphql?query=%7Bshop%7Bname%7D%7D"), kNow));
  CHECK(learn(get("/search?query=mutation"), kNow));
}

TEST_CASE("nothing that may write is repeated", "[probe]") {
  for (const char* query :
       {"mutation { buy }", "query A { a } mutation B { buy }", "subscription { a }", "shoes", "query", "{ a",
        "fragment F on P { x }", "{ a } # \rmutation { buy }", ""}) {
    CHECK_FALSE(learn(graphql(query), kNow));
  }
  for (const char* body :
       {R"([{"query":"{a}"},{"query":"mutation{buy}"}])", "[]", "a=b", R"({"cart":1})", "{a}",
        R"({"query":"{a}","id":"stored"})", R"({"extensions":{"persistedQuery":{}}})"}) {
    CHECK_FALSE(learn(post(body), kNow));
  }
  CHECK(learned(post(R"({"query":"mutation{buy}","query":"{a}"})")).request.body == R"({"query":"{a}"})");
  CHECK_FALSE(learn(get("/graphql?query=mutation+%7Bbuy%7D"), kNow));
  CHECK_FALSE(learn(get("/cart?_method=DELETE"), kNow));
  SeenRequest seen = get("/cart");
  seen.method = "DELETE";
  CHECK_FALSE(learn(seen, kNow));
}

TEST_CASE("a beacon is no input, unlike an answer that cannot be probed", "[probe]") {
  SeenRequest empty = get("/e");
  empty.response_body = "";
  for (const SeenRequest& beacon : {empty, get("/api/track?event=view")}) {
    CHECK(is_beacon(beacon));
    CHECK_FALSE(learn(beacon, kNow));
  }
  CHECK_FALSE(is_beacon(post("a=b")));
  empty.status = 404;
  CHECK(learned(empty).fields == Fields{{"status", "404"}});
}

TEST_CASE("credentials are never kept", "[probe]") {
  std::vector<SeenRequest> requests;
  for (const char* name : {"cookie", "authorization", "x-shop-access"}) {
    requests.emplace_back(get("/a?id=1")).request_headers = {{name, "s3cret"}};
  }
  for (const char* parameter :
       {"token=s3cret", "api%5Fkey=s3cret", "X-Amz-Signature=s3cret", "sig=s3cret",
        "u=eyJhbGciOiJIUzI1.eyJzdWIiOiIx.s3cret", R"(variables={"password":"s3cret"})"}) {
    requests.push_back(get(std::string("/a?id=1&") + parameter));
  }
  requests.emplace_back(get("")).url = "https://me:s3cret@shop.example/a?id=1";
  for (const SeenRequest& seen : requests) {
    const LearnedSource source = learned(seen);
    CHECK(source.credentialed);
    CHECK(source.request.url == "https://shop.example/a?id=1");
    CHECK(source.request.headers.empty());
  }
  CHECK_FALSE(learned(get("/a?author=me&keyword=hat&mail=a@b")).credentialed);
  CHECK_FALSE(learn(post(R"({"query":"{a}","variables":{"customerAccessToken":"s3cret"}})"), kNow));
  CHECK_FALSE(learn(graphql(R"({ me(token: "s3cret") { name } })"), kNow));
  CHECK_FALSE(learn(get("/a;jsessionid=s3cret"), kNow));
}

TEST_CASE("cache-busting parameters do not make a new source, and others do", "[probe]") {
  const LearnedSource plain = learned(get("/a?id=1"));
  for (const std::string buster :
       {"_=17", "t=1800000001", "v=1799999999123", "r=0.8414709848078965", "1800000000000", "cb=k3j9x"}) {
    const LearnedSource busted = learned(get("/a?id=1&" + buster));
    CHECK(busted.id == plain.id);
    CHECK(busted.shape == plain.shape);
  }
  for (const std::string real :
       {"t=shirt", "v=2", "from=1700000000", "sku=1800000001", "cb=shoes", "lat=0.12345678901"}) {
    CHECK(learned(get("/a?id=1&" + real)).id != plain.id);
  }
  CHECK(learned(graphql("{a}")).id != learned(graphql("{b}")).id);
}

TEST_CASE("a shape leaves out ids, slugs, file names and values", "[probe]") {
  const auto [path, shape] = GENERATE(table<std::string, std::string>({
      {"/api/v2/products/17/reviews?page=2&lang=de", "/api/v2/products/*/reviews?lang&page"},
      {"/shop/red-hat/", "/shop/*/"},
      {"/p/hat", "/p/*"},
      {"/guide/install.md", "/guide/*.md"},
      {"/api/server-time", "/api/server-time"},
      {"/graphql?operationName=Nav", "/graphql?operationName Nav"},
  }));
  CHECK(learned(get(path)).shape == "https://shop.example" + shape);
  CHECK(learned(graphql("query Price { a }")).shape == "https://shop.example/graphql Price");
}

TEST_CASE("a change in JSON is narrowed to its field", "[probe]") {
  const auto json = [](const char* before, const char* after) {
    return changed("application/json", before, after);
  };
  CHECK(json(R"({"a":1,"b":2})", R"({ "b": 2, "a": 1 })").empty());
  CHECK(json(R"({"l":[{"at":1,"p":9}]})", R"({"l":[{"at":2,"p":9}]})") == Names{"/l/*/at"});
  CHECK(json(R"({"17":{"at":1}})", R"({"17":{"at":2}})") == Names{"/*/at"});
  CHECK(json("[1,2]", "[2,1]") == Names{"/*"});
  CHECK(json(R"([{"a":1},{"b":1}])", R"([{"b":1},{"a":1}])").size() == 2);
  CHECK(json(R"({"a":[]})", R"({"a":{}})") == Names{"/a"});

  nlohmann::json list(5000, 1);
  const std::string before = list.dump();
  list[GENERATE(0, 2500, 4999)] = 2;
  CHECK(changed("text/plain", before, list.dump()) == Names{"/*"});
}

TEST_CASE("a change in HTML is narrowed to its field, and tokens are none", "[probe]") {
  const auto [markup, field] = GENERATE(table<std::string, std::string>({
      {"<title>%</title>", "title"},
      {"<p>%</p>", "text"},
      {"<a href=/%>a</a>", "links"},
      {"<meta property=og:title content=%>", "meta og:title"},
      {"<script src=/app.%.js></script>", "scripts"},
      {"<link rel=stylesheet href=/%.css>", "styles"},
      {"<script>start(%)</script>", "script 1"},
      {R"(<script>window.state = {"at":%,"price":9};</script>)", "script 1/at"},
      {R"(<div data-page="{&quot;price&quot;:%}">)", "@data-page/price"},
      {"<img src=/%.png>", "@src"},
      {"<script nonce=% src=/a.js></script>", ""},
      {"<meta name=csrf-token content=%>", ""},
      {"<input name=authenticity_token value=%>", ""},
      {"<!-- served in % ms -->", ""},
  }));
  std::string before = markup;
  std::string after = markup;
  std::ranges::replace(before, '%', '1');
  std::ranges::replace(after, '%', '2');
  CHECK(changed("text/html", before, after) == (field.empty() ? Names{} : Names{field}));
}

TEST_CASE("other text is one field, and errors and binary data give none", "[probe]") {
  CHECK(changed("application/octet-stream", "# One", "# Two") == Names{"body"});
  CHECK(changed("text/xml", "<r at='1800000000'>9</r>", "<r at='1800000001'>9</r>") ==
        Names{"after <r at='"});
  CHECK(changed("text/csv", "2027-01-01T23:59:59Z,9", "2027-01-02T00:00:01Z,9") == Names{"after "});
  CHECK(changed("text/xml", "<r at='10:00:00'><start>19:00:00", "<r at='10:00:00'><start>21:30:00") ==
        Names{"after ><start>"});
  CHECK(changed("text/csv", "10:00:00,9", "10:00:00,8") == Names{"body"});
  CHECK(changed("text/markdown", "\xEF\xBB\xBF# One", "# One").empty());
  CHECK_FALSE(learned_fields({503, "text/plain", "busy"}));
  CHECK_FALSE(learned_fields({302, "", "", "/login"}));
  CHECK_FALSE(learned_fields({200, "image/png", "PNG"}));
  CHECK_FALSE(learned_fields({200, "", std::string("a\0b", 3)}));
  CHECK_FALSE(learned_fields({200, "application/json", R"({"cut":)"}));
  CHECK_FALSE(learned_fields({200, "application/json", R"({"errors":[{}],"data":null})"}));
  CHECK(learned_fields({200, "application/json", R"({"errors":[{}],"data":{"a":1}})"}));
}

TEST_CASE("pages with the same shell share a small sample", "[probe]") {
  const std::string shell = "<div id=app>Loading</div><script src=/app.js></script>";
  CHECK(document("/", shell).shell);
  CHECK_FALSE(document("/", "<p>Hello</p>").shell);
  CHECK_FALSE(document("/", shell + std::string(500, 'x')).shell);

  std::set<SourceId> ids;
  for (int page = -20; page < 20; ++page) {
    const std::string own = std::to_string(page);
    const auto source = document("/p/" + own, fmt::format("{}<meta name=request content={}>", shell, own));
    ids.insert(shell_id(source, {"meta request"}, TargetId{page}));
  }
  CHECK(ids.size() == kShellSample);
  CHECK_FALSE(
      ids.contains(shell_id(document("/", shell + "<title>Other</title>"), {"meta request"}, TargetId{1})));
}

}  // namespace
}  // namespace prerenderd
