#include "scheduler/source/learned_source.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "scheduler/source/inputs.h"
#include "scheduler/source/trial_book.h"
#include "scheduler/url/url.h"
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

// The source that a request is at once, with no trial.
std::optional<SourceIdentity> learn(const SeenRequest& seen, std::span<const Pattern> reads = {}) {
  const auto replay = replay_of(seen, reads);
  if (!replay || replay->safety != Replay::Safety::reads) return std::nullopt;
  return identity_of(*replay, false, kNow);
}

SourceIdentity learned(const SeenRequest& seen) {
  return learn(seen).value();
}

SeenRequest document(const std::string& path = "/p/7",
                     const std::string& html = "<script src=/a.js></script>") {
  return {.document = true,
          .url = "https://shop.example" + path,
          .response_headers = {{"content-type", "text/html"}, {"etag", "\"v1\""}},
          .response_body = html};
}

SeenRequest answered(SeenRequest seen, int status, const std::string& body = "{}") {
  seen.status = status;
  seen.response_body = body;
  return seen;
}

InputRules rules_with(Findings findings = {}) {
  return {.reaches = {{"https://shop.example"}, {"https://shop.example"}},
          .findings = std::make_shared<Findings>(std::move(findings))};
}

Inputs inputs(std::vector<SeenRequest> seen, std::vector<SeenRequest> failed = {},
              const InputRules& rules = rules_with()) {
  seen.insert(seen.begin(), document());
  return inputs_of(document().url, {.seen = std::move(seen), .failed = std::move(failed)}, rules, kNow);
}

Names changed(std::string_view type, std::string_view before, std::string_view after) {
  Names names;
  for (const auto& change : presentable(differences(learned_fields({200, type, before}).value(),
                                                    learned_fields({200, type, after}).value()))) {
    names.push_back(change.field);
  }
  return names;
}

TEST_CASE("a source starts from the bytes that the render saw", "[probe]") {
  SeenRequest seen = get("/api/products/7");
  seen.request_headers = {{"user-agent", "x"}, {"accept", "*/*"}, {"sec-fetch-mode", "cors"}};
  const Input input = inputs({seen}).sources.at(1);
  CHECK(input.source.request.url == seen.url);
  CHECK(input.source.request.headers == Headers{{"accept", "*/*"}});
  CHECK(input.reading.value().fields == Fields{{"/price", "9"}});
  CHECK(input.reading->etag == "\"v1\"");
  CHECK_FALSE(input.source.credentials);
}

TEST_CASE("GraphQL queries are repeated", "[probe]") {
  CHECK(learn(graphql(
      GENERATE("{ shop { name } }", "query P($a: In = {b: 1}) { p(a: $a) { ...F } } fragment F on P { x }",
               "# mutation {\n{ mutation(note: \"} mutation {\") }", R"({ a(b: """ \""" } """) })"))));
  CHECK(learn(post(R"([{"query":"{a}"},{"query":"{b}","variables":{"id":"1"}}])")));
  CHECK(learn(get("/graphql?query=%7Bshop%7Bname%7D%7D")));
  CHECK(learn(get("/search?query=mutation")));
}

TEST_CASE("nothing that may write is repeated", "[probe]") {
  for (const char* query :
       {"mutation { buy }", "query A { a } mutation B { buy }", "subscription { a }", "shoes", "query", "{ a",
        "fragment F on P { x }", "{ a } # \rmutation { buy }", ""}) {
    CHECK_FALSE(learn(graphql(query)));
  }
  for (const char* body :
       {R"([{"query":"{a}"},{"query":"mutation{buy}"}])", "[]", "a=b", R"({"cart":1})", "{a}",
        R"({"query":"{a}","id":"stored"})", R"({"extensions":{"persistedQuery":{}}})"}) {
    CHECK_FALSE(learn(post(body)));
  }
  CHECK(learned(post(R"({"query":"mutation{buy}","query":"{a}"})")).request.body == R"({"query":"{a}"})");
  CHECK_FALSE(learn(get("/graphql?query=mutation+%7Bbuy%7D")));
  CHECK_FALSE(learn(get("/cart?_method=DELETE")));
  SeenRequest seen = get("/cart");
  seen.method = "DELETE";
  CHECK_FALSE(learn(seen));
}

TEST_CASE("searches and declared reads are repeated", "[probe]") {
  const auto post_to = [](const std::string& path) {
    SeenRequest seen = post(R"({"q":"kettle"})");
    seen.url = "https://shop.example" + path;
    return seen;
  };
  for (const char* path : {"/1/indexes/*/queries", "/1/indexes/products/query?x=1", "/products/_search",
                           "/_msearch", "/indexes/products/search", "/multi-search", "/multi_search"}) {
    CHECK(learn(post_to(path)));
  }
  for (const char* path : {"/1/indexes/products/batch", "/products/_search?scroll=1m",
                           "/indexes/products/documents", "/api/lookup"})
    CHECK_FALSE(learn(post_to(path)));
  CHECK(learn(post_to("/api/lookup"), {{Pattern("/api/lookup$")}}));
}

TEST_CASE("a persisted query or an rpc is asked as a GET, if the page needs it and it is no known write",
          "[probe]") {
  const auto persisted = [](const std::string& name, const std::string& more = "") {
    return post(fmt::format(
        R"({{"operationName":"{}","variables":{{"id":7}},{}"extensions":{{"persistedQuery":{{"sha256Hash":"abc"}}}}}})",
        name, more));
  };
  SeenRequest rpc = post(R"({"n":1,"tags":["a"],"name":"a b"})");
  rpc.url = "https://shop.example/rest/v1/rpc/best";
  rpc.request_headers = {{"content-profile", "shop"}};
  const SourceRequest as_get = inputs({rpc}).questions.at(0).as_get.value().source.request;
  CHECK(as_get.method + as_get.body + as_get.url == "GET" + rpc.url + "?n=1&name=a%20b&tags=%7B%22a%22%7D");
  CHECK(as_get.headers == Headers{{"accept-profile", "shop"}});

  const Inputs untried = inputs({persisted("Product")});
  CHECK((untried.sources.size() == 1 && untried.gaps.size() == 1));
  const std::int64_t key = untried.questions.at(0).key;
  for (const Need need : {Need::needless, Need::needed, Need::needed_as_get}) {
    const Inputs tried = inputs({persisted("Product")}, {}, rules_with({{{key, need}}}));
    CHECK(tried.questions.empty());
    CHECK(tried.gaps.size() == (need == Need::needed ? 1 : 0));
    CHECK(tried.sources.size() == (need == Need::needed_as_get ? 2 : 1));
  }

  CHECK_FALSE(inputs({persisted("AddToCart")}).questions.at(0).as_get);
  const Inputs with_text = inputs({persisted("Product", R"("query":"mutation Product { view }",)")});
  CHECK(with_text.mutations == Names{"abc", "Product"});
  CHECK_FALSE(inputs({persisted("Other")}, {}, rules_with({{}, {"abc"}})).questions.at(0).as_get);
  CHECK(inputs({answered(persisted("Product"), 200, R"({"errors":[{"message":"PersistedQueryNotFound"}]})")})
            .failed.empty());
}

TEST_CASE("a finding that an outage may have caused lasts an hour, and none outlasts a deploy", "[probe]") {
  const Question needed{1, ShapeId{10}};
  const Question needless{2, ShapeId{20}};
  TrialBook book;
  book.note(needed, Need::needed, kNow);
  book.note(needless, Need::needless, kNow);
  book.note_mutations(Names{"abc"});
  CHECK(book.findings(kNow + 59min)->answers.at(1) == Need::needed);
  CHECK_FALSE(book.findings(kNow + 1h)->answers.contains(1));
  CHECK((!book.settles(needed) && book.settles(needless)));
  book.note_deploy();
  CHECK_FALSE(book.settles(needless));
  CHECK(book.findings(kNow + 1h)->mutations.contains("abc"));

  for (int key = 100; key < 108; ++key) {
    CHECK_FALSE(book.settles({key, ShapeId{30}}));
    book.note({key, ShapeId{30}}, key == 103 ? Need::needed_as_get : Need::needless, kNow);
  }
  CHECK(book.settles({108, ShapeId{30}}));
  CHECK(book.findings(kNow)->answers.at(108) == Need::needed_as_get);
}

TEST_CASE("a beacon is no input, unlike an empty answer to a GET", "[probe]") {
  CHECK(is_beacon(answered(get("/api/track?event=view"), 204, "")));
  CHECK(is_beacon(answered(post("a=b"), 204, "")));
  CHECK_FALSE(is_beacon(post("a=b")));
  CHECK(inputs({answered(get("/e"), 204, "")}).sources.at(1).reading->fields == Fields{{"body", ""}});
  CHECK(inputs({answered(get("/e"), 404, "")}).sources.at(1).reading->fields == Fields{{"status", "404"}});
  SeenRequest head = answered(get("/count"), 200, "");
  head.method = "HEAD";
  head.response_headers.emplace_back("content-range", "*/12");
  CHECK(inputs({head}).sources.at(1).reading->fields.at("(total)") == "*/12");
}

TEST_CASE("a GET that is named like a collector is probed only if the page shows it", "[probe]") {
  const SeenRequest track = get("/api/track?parcel=7");
  const Question question = inputs({track}).questions.at(0);
  const auto found = [&](Need need) {
    return rules_with({.answers = {{question.key, need}, {static_cast<std::int64_t>(question.shape), need}}});
  };
  CHECK(inputs({track}, {}, found(Need::needless)).sources.size() == 1);
  CHECK(inputs({track}, {}, found(Need::needed)).sources.size() == 2);
  CHECK(inputs({}, {answered(track, 503)}).failed.empty());
  CHECK(inputs({}, {answered(track, 503)}, found(Need::needed)).failed.size() == 1);
}

TEST_CASE("a POST that reports a visit costs nothing when it fails, unlike any other", "[probe]") {
  const int status = GENERATE(0, 500);
  const auto fails = [&](const std::string& body) {
    SeenRequest seen = answered(post(body), status, "");
    seen.url = "https://shop.example/api/e";
    return !inputs({}, {seen}).failed.empty();
  };
  for (const char* body :
       {R"({"event":"page_view"})", R"({"n":"pageview","u":"/"})", R"({"name": "LCP"})",
        R"({"batch":[{"anonymousId":"a"}]})", "v=1&t=pageview", R"({"event":"$pageview"})"})
    CHECK_FALSE(fails(body));
  for (const char* body :
       {R"({"event":12})", R"({"type":"page"})", R"({"name":"Impressionists"})", "q=pageview"})
    CHECK(fails(body));
}

TEST_CASE("credentials are sent again, and are no part of a source", "[probe]") {
  const auto requests = [](const std::string& secret) {
    std::vector<SeenRequest> all;
    for (const char* name : {"authorization", "apikey", "x-shopify-storefront-access-token"})
      all.emplace_back(get("/a?id=1")).request_headers = {{name, secret}};
    all.emplace_back(get("/a?id=1")).request_headers = {{"cookie", "visitor=" + secret}};
    all.emplace_back(get("/a?id=1")).request_headers = {{"x-shop", "0123456789abcdefghij" + secret}};
    for (const char* parameter :
         {"token=", "api%5Fkey=", "X-Amz-Signature=", "sig=", "u=eyJhbGciOiJIUzI1.eyJzdWIiOiIx."})
      all.push_back(get(std::string("/a?id=1&") + parameter + secret));
    return all;
  };
  const auto rotated = requests("n3w");
  for (std::size_t i = 0; const SeenRequest& seen : requests("s3cret")) {
    const SourceIdentity source = learned(seen);
    CHECK(source.id == learned(get("/a?id=1")).id);
    CHECK((source.request.url == "https://shop.example/a?id=1" && source.request.headers.empty()));
    CHECK(source.credentials.value().id == learned(rotated[i++]).credentials.value().id);
    const SourceRequest sent = with_credentials(source.request, *source.credentials);
    CHECK((sent.url == normalize_url(seen.url) && sent.headers == seen.request_headers));
  }
  CHECK_FALSE(learned(get("/a?author=me&keyword=hat&mail=a@b")).credentials);
  CHECK_FALSE(learn(get(R"(/a?variables={"password":"s3cret"})")));
  CHECK(inputs({get("/a;jsessionid=s3cret")}).gaps.at(0).why.find("s3cret") == std::string::npos);
  CHECK(presentable({{"/accessToken", "a", "b"}}).at(0).to == "(hidden)");
}

TEST_CASE("a header or cookie that chooses the content is part of the source", "[probe]") {
  const auto with = [](Headers headers) {
    SeenRequest seen = get("/menu");
    seen.request_headers = std::move(headers);
    return learned(seen);
  };
  CHECK(with({{"store", "de"}}).id != with({{"store", "en"}}).id);
  CHECK(with({{"referer", "/a"}}).id == with({{"referer", "/b"}}).id);
  const SourceIdentity german = with({{"cookie", "lang=de; session=abc"}});
  CHECK(german.id != with({{"cookie", "lang=en; session=abc"}}).id);
  CHECK(german.id == with({{"cookie", "lang=de; session=xyz"}}).id);
  CHECK(with_credentials(german.request, german.credentials.value()).headers ==
        Headers{{"cookie", "lang=de; session=abc"}});
}

TEST_CASE("a request that only supplies credentials is no source, and leaves no gap", "[probe]") {
  SeenRequest data = get("/api/products/7");
  data.request_headers = {{"authorization", "Bearer guest-12345678"}};
  const Inputs supplied =
      inputs({answered(post("{}"), 200, R"({"access_token":"guest-12345678","expires_in":60})"), data});
  CHECK((supplied.sources.size() == 2 && supplied.gaps.empty() && supplied.questions.empty()));
  CHECK(inputs({answered(get("/start"), 200, R"({"token":"guest-12345678","banner":"Sale"})"), data})
            .sources.size() == 3);
}

TEST_CASE("data is a source although its answer sets the cookie that the page then sends", "[probe]") {
  SeenRequest next = get("/api/next");
  next.request_headers = {{"cookie", "balancer=node-12345678"}};
  const auto is_source = [&](int status, const std::string& body) {
    SeenRequest first = answered(get("/api/first"), status, body);
    first.response_headers.emplace_back("set-cookie", "balancer=node-12345678; Path=/");
    return inputs({first, next}).sources.size() == 3;
  };
  for (const char* body : {"[]", "42", R"({"users":[{"name":"Ada"}]})", R"({"keywords":["hat"]})",
                           R"({"status":"sold out"})", R"({"user":{"id":7,"type":"seller"}})"}) {
    INFO(body);
    CHECK(is_source(200, body));
  }
  CHECK_FALSE(is_source(204, ""));
  CHECK_FALSE(is_source(200, R"({"ok":true})"));
  next.request_headers = {{"authorization", "Bearer guest-12345678"}};
  CHECK(
      inputs({answered(get("/start"), 200, R"({"token":"guest-12345678","types":[{"name":"Hats"}]})"), next})
          .sources.size() == 3);
}

TEST_CASE("a parameter that is only named like a credential still tells sources apart", "[probe]") {
  const auto [one, other] = GENERATE(table<std::string, std::string>({
      {"key=header", "key=footer"},
      {"token=ETH", "token=BTC"},
      {"ticket=17", "ticket=18"},
      {"pageToken=CAUQAA1", "pageToken=CAoQAA2"},
  }));
  const Inputs sorted = inputs({get("/content?" + one), get("/content?" + other)});
  REQUIRE(sorted.sources.size() == 3);
  const SourceIdentity& first = sorted.sources[1].source;
  CHECK(first.credentials.value().id != sorted.sources[2].source.credentials.value().id);
  CHECK(first.request.url == "https://shop.example/content");
}

TEST_CASE("credentials that are in use side by side do not replace one another", "[probe]") {
  const auto with = [](const std::string& path, Headers headers) {
    SeenRequest seen = get(path);
    seen.request_headers = std::move(headers);
    return seen;
  };
  const auto set_of = [](const SeenRequest& seen) { return learned(seen).credentials.value().id; };
  const auto share_a_set = [](const SeenRequest& one, const SeenRequest& other) {
    const Inputs sorted = inputs({one, other});
    return sorted.sources.at(1).source.credentials.value().id ==
           sorted.sources.at(2).source.credentials.value().id;
  };
  const Headers first{{"authorization", "Bearer k1"}};
  const Headers second{{"authorization", "Bearer k2"}};
  CHECK(set_of(with("/spaces/a1/entries", first)) != set_of(with("/spaces/b2/entries", second)));
  CHECK(set_of(with("/spaces/a1/entries", first)) == set_of(with("/spaces/a1/assets", second)));
  CHECK(set_of(with("/a", {{"cookie", "shop=s1"}})) != set_of(with("/b", {{"cookie", "blog=b1"}})));
  CHECK_FALSE(share_a_set(with("/a", first), with("/b", second)));
  CHECK(share_a_set(with("/a", {first[0], {"traceparent", "1"}}),
                    with("/b", {first[0], {"traceparent", "2"}})));
  const auto set_on_a_page = [&](const std::string& token, bool handed_out) {
    SeenRequest giver = answered(get("/start"), 200, fmt::format(R"({{"token":"{}"}})", token));
    giver.script = !handed_out;
    const Inputs sorted = inputs({with("/a", {{"authorization", "Bearer " + token}}), giver});
    return sorted.sources.at(1).source.credentials.value().id;
  };
  CHECK(set_on_a_page("shop-12345678", false) != set_on_a_page("blog-12345678", false));
  CHECK(set_on_a_page("guest-12345678", true) == set_on_a_page("guest-87654321", true));
  CHECK_FALSE(learned(with("/a", {{"accept", "application/vnd.shop.v2+json"}})).credentials);
}

TEST_CASE("a write has a shape of its own, so that no trial of it speaks for a read", "[probe]") {
  const auto posted = [](const std::string& path) {
    SeenRequest seen = post(R"({"id":7})");
    seen.url = "https://shop.example" + path;
    return seen;
  };
  const auto shape = [](const SeenRequest& seen) { return shape_of(seen, {}, kNow).value(); };
  CHECK(shape(posted("/rest/v1/rpc/get_product")) != shape(posted("/rest/v1/rpc/count_view")));
  CHECK(shape(posted("/api/products/7")) != shape(get("/api/products/7")));
  // Other servers than PostgREST have such paths, and may let a GET write.
  for (const char* path : {"/rpc/addToCart", "/rpc/increment_views", "/rpc/cart/empty"})
    CHECK_FALSE(inputs({posted(path)}).questions.at(0).as_get);
}

TEST_CASE("a POST that reads is a source while its answer is empty", "[probe]") {
  const std::vector<Pattern> reads{Pattern("/graphql$")};
  InputRules rules = rules_with();
  rules.reads = reads;
  CHECK(inputs({answered(post("a=b"), 204, "")}, {}, rules).sources.size() == 2);
}

TEST_CASE("a refusal to say who is signed in is no failure, even of a POST", "[probe]") {
  SeenRequest seen = answered(post("{}"), 401);
  CHECK(inputs({}, {seen}).failed.size() == 1);
  seen.url =
      std::string("https://shop.example") + GENERATE("/api/me", "/auth/refresh", "/auth/refresh-token");
  const Inputs sorted = inputs({}, {seen});
  CHECK((sorted.failed.empty() && sorted.gaps.empty()));
}

TEST_CASE("what stands around the data does not make an answer full", "[probe]") {
  const auto fullness = [](const char* body) {
    return fullness_of(learned_fields({200, "application/json", body}).value());
  };
  CHECK(fullness(R"({"results":[{"hits":[{"name":"Hat"}],"nbHits":1}]})") == Fullness::lists);
  CHECK(fullness(R"({"results":[{"hits":[],"nbHits":0}]})") == Fullness::values);
  CHECK(fullness(R"({"result":[],"syncTags":["s1:a"],"ms":3})") == Fullness::empty);
  CHECK(fullness(R"({"data":{"products":null},"errors":[{"message":"Unauthorized"}]})") == Fullness::empty);
  CHECK(fullness(R"({"data":{"product":null},"extensions":{"cost":{"points":1}}})") == Fullness::empty);
}

TEST_CASE("text is content, even under the name of a timing", "[probe]") {
  CHECK(changed("application/json", R"({"cv":"Baker"})", R"({"cv":"Cook"})") == Names{"/cv"});
  CHECK(changed("application/json", R"({"cv":1,"ms":2.5})", R"({"cv":2})").empty());
}

TEST_CASE("a credential in the address of a redirect is not shown", "[probe]") {
  CHECK(presentable({{"status", "", "301 to /a?id=1&key=s3cret"}}).at(0).to == "(hidden)");
  CHECK(presentable({{"status", "", "301 to /a?id=1"}}).at(0).to == "301 to /a?id=1");
}

TEST_CASE("origins are probed by how they stand to the site", "[probe]") {
  Reaches reaches{{"https://shop.co.uk", "http://10.0.0.5"},
                  {"https://shop.co.uk", "https://shop.vercel.app"}};
  CHECK(reaches.of("http://10.0.0.5") == Reach::named);
  CHECK(reaches.of("https://api.shop.co.uk:8443") == Reach::related);
  for (const char* origin : {"https://other.co.uk", "https://other.vercel.app", "https://x.supabase.co"})
    CHECK(reaches.of(origin) == Reach::metered);
  for (const char* origin :
       {"http://10.0.0.6", "http://[::1]:80", "http://localhost:81", "http://api", "http://db.internal"})
    CHECK(reaches.of(origin) == Reach::none);
  reaches.other_origins = false;
  CHECK(reaches.of("https://x.supabase.co") == Reach::none);
  CHECK(reaches.of("https://api.shop.co.uk") == Reach::related);
  CHECK((daily_probes(3) == 200 && daily_probes(1000) == 2000));
}

TEST_CASE("another party's origin is a source unless the page does without it", "[probe]") {
  SeenRequest other = get("");
  other.url = "https://cms.other.example/entries/7";
  const Inputs untried = inputs({other});
  CHECK((untried.sources.size() == 2 && untried.gaps.empty()));
  const Findings needless{{{untried.questions.at(0).key, Need::needless},
                           {static_cast<std::int64_t>(untried.questions[0].shape), Need::needless}}};
  CHECK(inputs({other}, {}, rules_with(needless)).sources.size() == 1);
  CHECK(inputs({}, {answered(other, 503)}, rules_with(needless)).failed.empty());
  // A fuller answer may matter where an empty one did not.
  CHECK(inputs({answered(other, 200, R"({"price":9,"reviews":[1]})")}, {}, rules_with(needless))
            .questions.size() == 1);
}

TEST_CASE("each input that cannot be probed leaves a gap that names it", "[probe]") {
  Render render{.seen = {document(), get("/api/1"), get("/api/1")}};
  const auto sorted = [&] { return inputs_of(document().url, render, rules_with(), kNow); };
  CHECK((sorted().gaps.empty() && sorted().sources.size() == 2));
  std::string named;
  SECTION("a POST") {
    render.seen.push_back(post("a=b"));
    named = "POST https://shop.example/graphql";
  }
  SECTION("a private origin") {
    render.seen[1].url = named = "http://10.0.0.5/api";
  }
  SECTION("a stream") {
    render.unwatched = {named = "a WebSocket to wss://shop.example"};
  }
  SECTION("no document") {
    render.seen.erase(render.seen.begin());
    named = "document";
  }
  SECTION("too many") {
    for (std::size_t i = 0; i < kMaxSourcesPerPage; ++i)
      render.seen.push_back(get("/more/" + std::to_string(i)));
    named = "32 sources";
  }
  CHECK(sorted().gaps.at(0).why.find(named) != std::string::npos);
  CHECK(sorted().sources.size() <= kMaxSourcesPerPage);
}

TEST_CASE("a request failed if it gave no data or met a firewall, and not if it redirected or is gone",
          "[probe]") {
  SeenRequest challenged = answered(get("/waf"), 202, "<p>Wait");
  challenged.response_headers = {{"x-amzn-waf-action", "challenge"}};
  SeenRequest moved = answered(get("/old"), 307, "");
  moved.response_headers = {{"location", "/new"}};
  const Inputs sorted =
      inputs({answered(get("/graphql"), 200, R"({"errors":[{}],"data":{"product":null}})"), challenged, moved,
              get("/new")},
             {answered(get("/down"), 0), answered(get("/rows?id=eq.7"), 406), answered(get("/me"), 401)});
  Names failures;
  for (const FailedRequest& failed : sorted.failed) failures.push_back(failed.what.substr(20));
  CHECK(failures == Names{"/graphql answered 200 with no data", "/waf was answered by a firewall",
                          "/down did not answer"});
  CHECK(sorted.failed[2].source.value().id == learned(get("/down")).id);
  REQUIRE(sorted.sources.size() == 4);
  CHECK((sorted.sources[1].source.request.url == moved.url &&
         sorted.sources[1].reading->fields == Fields{{"/price", "9"}}));
  CHECK(sorted.own_record_gone);
  CHECK_FALSE(inputs({answered(get("/config.json"), 404)}).own_record_gone);
}

TEST_CASE("a rule adds to the learned sources, and takes the place of its own request", "[probe]") {
  std::vector<Rule> rule{{.name = "p",
                          .path = Pattern(R"(^/p/(\d+)$)"),
                          .url = "https://shop.example/api/$1",
                          .fields = {{"price", "/price"}},
                          .statuses = {{409, "sold out"}}}};
  InputRules rules = rules_with();
  rules.rules = rule;
  const auto kinds = [&](const std::vector<SeenRequest>& seen) {
    std::vector<SourceKind> all;
    for (const Input& input : inputs(seen, {}, rules).sources) all.push_back(input.source.kind);
    return all;
  };
  CHECK(kinds({get("/api/7"), get("/api/nav")}) ==
        std::vector{SourceKind::rule, SourceKind::shell, SourceKind::learned});
  CHECK(inputs({get("/api/7")}, {}, rules).sources[0].reading.value().withholds);

  SeenRequest with_cookie = get("/api/7");
  with_cookie.request_headers = {{"cookie", "a=b"}};
  CHECK_FALSE(inputs({with_cookie}, {}, rules).sources.at(0).reading);
  CHECK_FALSE(inputs({get("/api/7"), answered(get("/api/7"), 200, R"({"price":2})")}, {}, rules)
                  .sources.at(0)
                  .reading);
  CHECK(inputs({}, {answered(get("/api/7"), 409)}, rules).failed.empty());
  CHECK(inputs({}, {answered(get("/api/7"), 500)}, rules).failed.size() == 1);

  rule[0] = {.name = "p", .path = Pattern("^/p/"), .source = Rule::Source::text};
  CHECK(kinds({}) == std::vector{SourceKind::rule, SourceKind::assets});
}

TEST_CASE("cache-busting parameters do not make a new source, and others do", "[probe]") {
  const SourceIdentity plain = learned(get("/a?id=1"));
  for (const std::string buster :
       {"_=17", "t=1800000001", "v=1799999999123", "r=0.8414709848078965", "1800000000000", "cb=k3j9x"}) {
    const SourceIdentity busted = learned(get("/a?id=1&" + buster));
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

TEST_CASE("other answers are one field, and errors give none", "[probe]") {
  CHECK(changed("application/octet-stream", "# One", "# Two") == Names{"body"});
  CHECK(changed("text/xml", "<r at='1800000000'>9</r>", "<r at='1800000001'>9</r>") ==
        Names{"after <r at='"});
  CHECK(changed("text/csv", "2027-01-01T23:59:59Z,9", "2027-01-02T00:00:01Z,9") == Names{"after "});
  CHECK(changed("text/xml", "<r at='10:00:00'><start>19:00:00", "<r at='10:00:00'><start>21:30:00") ==
        Names{"after ><start>"});
  CHECK(changed("text/csv", "10:00:00,9", "10:00:00,8") == Names{"body"});
  CHECK(changed("text/markdown", "\xEF\xBB\xBF# One", "# One").empty());
  CHECK_FALSE(learned_fields({503, "text/plain", "busy"}));
  CHECK(learned_fields({302, "", "", "/login?state=1"}) == Fields{{"status", "302 to /login"}});
  CHECK(changed("image/png", "PNG1", "PNG2") == Names{"body"});
  CHECK(changed("", std::string("a\0b", 3), std::string("a\0c", 3)) == Names{"body"});
  CHECK(changed("application/json", R"({"hits":[],"processingTimeMS":1})",
                R"({"hits":[],"processingTimeMS":2})")
            .empty());
  CHECK_FALSE(learned_fields({200, "application/json", R"({"cut":)"}));
  CHECK_FALSE(learned_fields({200, "application/json", R"({"errors":[{}],"data":null})"}));
  CHECK(learned_fields({200, "application/json", R"({"errors":[{}],"data":{"a":1}})"}));
}

TEST_CASE("pages with the same shell share one source, which trusts no validator", "[probe]") {
  const std::string shell = "<div id=app>Loading</div><script src=/app.js></script>";
  const auto input = [](const std::string& path, const std::string& html) {
    const SeenRequest seen = document(path, html);
    return inputs_of(seen.url, {.seen = {seen}}, rules_with(), kNow).sources.at(0);
  };
  const Input first = input("/p/1", shell + "<meta name=request content=a1><script>took = 12</script>");
  CHECK((first.source.kind == SourceKind::shell && first.reading->etag.empty()));
  CHECK(first.source.id ==
        input("/blog/two", shell + "<meta name=request content=b2><script>took = 13</script>").source.id);
  CHECK(input("/", shell).source.id != input("/", shell + "<title>Other</title>").source.id);
  CHECK(input("/", shell + "<script>list()</script>").source.id !=
        input("/", shell + "<script>item()</script>").source.id);
  for (const std::string& own :
       {std::string("<p>Hello</p>"), shell + std::string(500, 'x'), shell + "<script>id = 17</script>",
        shell + "<script src=/b.js?v=1800000000></script>"}) {
    CHECK(input("/p/17", own).source.kind == SourceKind::document);
  }
}

}  // namespace
}  // namespace prerenderd
