#include "scheduler/source/rule_source.h"

#include <nlohmann/json.hpp>

#include "support/catch.h"

namespace prerenderd {
namespace {

Rule product() {
  return {.name = "product",
          .path = Pattern("^/p/(.+)$"),
          .url = "https://api.example/products/$1",
          .fields = {{"price", "/price"}, {"stock", "/variants/*/stock"}}};
}

Rule posting(const std::string& body) {
  Rule rule = product();
  rule.method = "POST";
  rule.body = body;
  return rule;
}

Rule page_rule(Rule::Source source, const std::string& xpath = "") {
  return {.name = "page", .path = Pattern(), .source = source, .xpath = xpath};
}

std::optional<SourceRequest> request(const Rule& rule, const std::string& captured) {
  return request_for(rule, "https://shop.example/p/" + captured);
}

std::optional<Fields> read(const Rule& rule, std::string_view body) {
  return extract(rule, {.body = body});
}

std::string jsonld(const std::string& block) {
  return R"(<script type="application/ld+json">)" + block + "</script>";
}

TEST_CASE("the first rule that matches the path applies", "[probe]") {
  const std::vector rules{product(), page_rule(Rule::Source::text)};
  CHECK(rule_for(rules, "https://shop.example/p/1?a=b") == rules.data());
  CHECK(rule_for(rules, "https://shop.example/q?/p/1") == &rules[1]);
  CHECK(rule_for({{product()}}, "https://shop.example/") == nullptr);
  CHECK(request(rules[1], "1?a=b")->url == "https://shop.example/p/1?a=b");
}

TEST_CASE("captured text stays text in a URL", "[probe]") {
  Rule rule = product();
  rule.url += "?id=$1&all=1";
  CHECK(request(rule, "a/b&c=d+e%3F%23")->url ==
        "https://api.example/products/a/b&c=d+e%3F%23?id=a%2Fb%26c%3Dd%2Be%3F%23&all=1");
  CHECK_FALSE(request(rule, "..%2Fadmin"));
  rule.path = Pattern("^/p/x(.+)$");
  CHECK_FALSE(request(rule, "x.."));
  rule.url = "https://api.example$1";
  CHECK_FALSE(request(rule, "x.other.example/"));
}

TEST_CASE("captured text stays text in a body", "[probe]") {
  const auto quoted = request(posting(R"({"a\"":"$1"})"), "%22,%22b%22:%22%5C%C3%A9");
  CHECK(nlohmann::json::parse(quoted->body) == nlohmann::json{{"a\"", "\",\"b\":\"\\é"}});
  CHECK(quoted->headers == Headers{{"content-type", "application/json"}});
  CHECK_FALSE(request(posting(R"({"a":"$1"})"), "%FF"));

  CHECK(request(posting(R"({"id":$1})"), "42")->body == R"({"id":42})");
  CHECK_FALSE(request(posting(R"({"id":$1})"), "1,%22b%22:2"));

  const Rule graphql = posting(R"x({"query":"{product(slug:\"$1\"){price}}"})x");
  CHECK(request(graphql, "red-hat")->body == R"x({"query":"{product(slug:\"red-hat\"){price}}"})x");
  CHECK_FALSE(request(graphql, "a%22)%7Bcost"));

  CHECK(request(posting("id=$1"), "1&b=2")->body == "id=1%26b%3D2");
}

TEST_CASE("an edit changes the rule's hash, and a new secret does not", "[probe]") {
  Rule rule = product();
  rule.headers = {{"authorization", "old"}};
  const auto hash = rule_hash(rule);
  const SourceId id = source_id(rule, *request(rule, "1"));
  rule.headers = {{"authorization", "new"}};
  CHECK(rule_hash(rule) == hash);
  rule.fields["price"] = "/cost";
  CHECK(rule_hash(rule) != hash);
  CHECK(source_id(rule, *request(rule, "1?colour=red")) == id);
  CHECK(source_id(rule, *request(rule, "2")) != id);
}

TEST_CASE("a rule that cannot work says why", "[probe]") {
  const auto says = [](const Rule& rule, const char* word) {
    return rule_problem(rule).value_or("").find(word) != std::string::npos;
  };
  const auto at = [](const char* url) { return Rule{.name = "a", .path = Pattern("(.)"), .url = url}; };
  CHECK_FALSE(rule_problem(product()));
  CHECK_FALSE(rule_problem(posting(R"({"id":$1})")));
  CHECK_FALSE(rule_problem(page_rule(Rule::Source::text, "//*[@id='price']")));
  CHECK(says(at(""), "needs a url"));
  CHECK(says(at("/api/$1"), "absolute"));
  CHECK(says(at("https://$1.example/"), "origin"));
  CHECK(says(at("https://a.example/$2"), "no group 2"));
  CHECK(says(posting(R"({"id":)"), "not valid JSON"));
  CHECK(says(page_rule(Rule::Source::text, "//p["), "XPath"));
  CHECK(says(page_rule(Rule::Source::jsonld, "//p"), "only a text rule"));
  Rule rule = product();
  rule.fields["price"] = GENERATE("price", "/a~2");
  CHECK(says(rule, "JSON Pointer"));
}

TEST_CASE("key order, white space, other members and the order of matches are not changes", "[probe]") {
  const Fields expected{{"price", "9.5"}, {"stock", "1, 2"}};
  CHECK(read(product(), R"({"price":9.5,"variants":[{"stock":1},{"stock":2}]})") == expected);
  CHECK(read(product(), R"({ "variants": [{"stock": 2}, {}, {"stock": 1}], "at": 7, "price": 9.50 })") ==
        expected);
  CHECK(read(product(), R"({"price":null})") == Fields{{"price", "null"}});

  Rule rule = product();
  rule.fields = {{"one", "/a~1b/1"}};
  CHECK(read(rule, R"({"a/b":[4,5]})") == Fields{{"one", "5"}});
  rule.fields.clear();
  CHECK(read(rule, R"({"a":1,"b":{"c":2}})") == Fields{{"/a", "1"}, {"/b/c", "2"}});
}

TEST_CASE("doubt gives no fields", "[probe]") {
  for (const char* body : {"", "<html>", R"({"price":)", R"({"error":"busy"})"})
    CHECK_FALSE(read(product(), body));
  for (const int status : {302, 403, 429, 500})
    CHECK_FALSE(extract(product(), {status, "", R"({"price":1})", "/x"}));
  CHECK_FALSE(read(product(), R"({"price":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}"));
  CHECK_FALSE(read(page_rule(Rule::Source::jsonld), "<p>Maintenance</p>"));
  CHECK_FALSE(read(page_rule(Rule::Source::text, "//main"), "<p>Maintenance</p>"));
  CHECK_FALSE(read(page_rule(Rule::Source::text, "//main"), ""));
}

TEST_CASE("gone, moved and declared statuses are values", "[probe]") {
  Rule rule = product();
  rule.statuses = {{410, "sold out"}};
  CHECK(extract(rule, {410}) == Fields{{"status", "sold out"}});
  CHECK(extract(rule, {404}) == Fields{{"status", "404"}});
  CHECK_FALSE(extract(rule, {301, "", "", "/new"}));
  CHECK(extract(page_rule(Rule::Source::text), {301, "", "", "/new"}) == Fields{{"status", "301 to /new"}});
}

TEST_CASE("offers are found wherever JSON-LD puts them", "[probe]") {
  Rule rule = page_rule(Rule::Source::jsonld);
  const std::string graph = jsonld(R"({"@graph":[{"@type":"WebPage"},{"offers":{"price":9}}]})");
  for (const std::string& html :
       {graph, jsonld("{broken") + jsonld(R"([{"offers":[{"price":9}]}])"),
        jsonld("{\"name\":\"caf\xe9\nau lait\",\"hasVariant\":[{\"offers\":{\"price\":9}}]}")}) {
    CHECK(read(rule, html) == Fields{{"offers", R"({"price":9})"}});
  }
  CHECK(read(rule, jsonld(R"({"offers":[1,2]})")) == read(rule, jsonld(R"({"offers":[2,1]})")));
  CHECK(read(rule, jsonld(R"({"@graph":[{"@type":"Offer","price":9}]})")));
  rule.fields = {{"price", "/offers/price"}};
  CHECK(read(rule, graph) == Fields{{"price", "9"}});
}

TEST_CASE("a text rule reads what is visible, under its XPath", "[probe]") {
  const auto [xpath, text] = GENERATE(table<std::string, std::string>({
      {"", "Menu Café 9 €"},
      {"//main", "Café 9 €"},
      {"//main[contains(., 'Café')]/b", "9 €"},
      {"//main/@data-stock", "3"},
      {"count(//b)", "1"},
  }));
  CHECK(read(page_rule(Rule::Source::text, xpath),
             "<nav>Menu</nav><main data-stock=3>Café\n <script>now(1)</script><b>9  €</b></main>") ==
        Fields{{"text", text}});
}

}  // namespace
}  // namespace prerenderd
