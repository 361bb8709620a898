#include <algorithm>

#include "rig.h"
#include "scheduler/base/headers.h"
#include "socket_server.h"

namespace prerenderd::test {
namespace {

const std::string kShow = "app.textContent = 'Blue kettle';";
const http::Headers kOpen{{"access-control-allow-origin", "*"}, {"access-control-allow-headers", "*"}};

Origin::Reply json(int status, std::string body, http::Headers headers = {}) {
  return {
      .status = status, .body = std::move(body), .type = "application/json", .headers = std::move(headers)};
}

const SeenRequest& among(const std::vector<SeenRequest>& requests, const std::string& url) {
  const auto found = std::ranges::find(requests, url, &SeenRequest::url);
  INFO(url);
  REQUIRE(found != requests.end());
  return *found;
}

std::string after_all(const std::string& promises) {
  return "Promise.allSettled([" + promises + "]).then(() => {" + kShow + "})";
}

}  // namespace

TEST_CASE("every data request is seen or failed, whatever its origin and outcome", "[render]") {
  Rig rig;
  const Origin inside;
  rig.request.record_requests = true;
  const Origin& other = rig.other_origin();
  rig.other_origin().set("/open", json(200, "[1]", kOpen));
  rig.other_origin().set("/closed", json(200, "[2]"));
  rig.origin.set("/head", json(200, "[3]", {{"content-range", "0-9/42"}}));
  rig.origin.set("/from-worker", json(200, "[4]"));
  rig.origin.set("/busy", json(429, "slow down", {{"retry-after", "7"}}));
  rig.origin.set("/gone", json(404, "no such row"));
  rig.origin.set("/dropped", {.drop = true});
  rig.origin.set("/w.js",
                 {.body = "fetch('/from-worker').then(() => postMessage(1))", .type = "text/javascript"});
  rig.app(
      "/page",
      "const other = '" + other.url() + "';" +
          after_all("fetch(other + '/open', {method: 'PUT'}).catch(() => fetch(other + '/open')),"
                    "fetch(other + '/closed'), fetch('/head', {method: 'HEAD'}), fetch('/busy'),"
                    "fetch('/gone'), fetch('/dropped'), fetch('" +
                    inside.url("/private") + "'), new Promise(done => new Worker('/w.js').onmessage = done)"),
      "<p>" + std::string(200, 'x'));

  const Render render = rig.render("/page");
  captured(render);
  CHECK(render.unwatched.empty());
  CHECK(among(render.seen, other.url("/open")).response_body == "[1]");
  CHECK(render.seen.back().other_origin);
  CHECK(among(render.seen, rig.origin.url("/from-worker")).response_body == "[4]");
  CHECK(header_value(among(render.seen, rig.origin.url("/head")).response_headers, "content-range") ==
        "0-9/42");
  CHECK(among(render.seen, rig.origin.url("/gone")).response_body == "no such row");
  const SeenRequest& busy = among(render.failed, rig.origin.url("/busy"));
  CHECK(busy.response_body == "slow down");
  CHECK(header_value(busy.response_headers, "retry-after") == "7");
  CHECK(among(render.failed, other.url("/open")).method == "PUT");
  for (const auto& url :
       {other.url("/open"), other.url("/closed"), rig.origin.url("/dropped"), inside.url("/private")})
    CHECK(among(render.failed, url).status == 0);
  CHECK(render.failed.size() == 5);
}

TEST_CASE("the document's last answer is always seen", "[render]") {
  Rig rig;
  for (const int status : {200, 401, 403, 404, 429, 503}) {
    rig.origin.set("/",
                   {.status = status,
                    .body = "<p>Some words",
                    .headers = {{"cf-mitigated", "challenge"}, {"www-authenticate", "Basic realm=shop"}}});
    const Render render = rig.render("/");
    CHECK(captured(render).status == status);
    REQUIRE(render.seen.size() == 1);
    CHECK(render.seen[0].document);
    CHECK(render.seen[0].status == status);
    CHECK(header_value(render.seen[0].response_headers, "cf-mitigated") == "challenge");
  }
}

TEST_CASE("a socket or event stream that delivered a message is unwatched", "[render]") {
  Rig rig;
  const SocketServer sockets("Blue kettle");
  rig.settings.api_origins = {sockets.url()};
  rig.request.record_requests = true;
  rig.other_origin().set("/events",
                         {.body = "data: Blue kettle\n\n", .type = "text/event-stream", .headers = kOpen});
  const std::string show = "?key=hidden').onmessage = e => app.textContent = e.data";
  rig.app("/socket", "new WebSocket('ws" + sockets.url().substr(4) + "/live" + show);
  rig.app("/events", "new EventSource('" + rig.other_origin().url("/events") + show);
  rig.app("/silent", kShow + "new EventSource('/hang')");
  auto renders = rig.render_all({"/socket", "/events", "/silent"});
  for (const auto& [path, render] : renders) {
    CHECK_THAT(captured(render).html, has("Blue kettle"));
    CHECK(render.failed.empty());
  }
  using Phrases = std::set<std::string>;
  CHECK(renders["/socket"].unwatched == Phrases{"a WebSocket to " + sockets.url() + "/live"});
  CHECK(renders["/events"].unwatched == Phrases{"an event stream from " + rig.other_origin().url("/events")});
  CHECK(renders["/silent"].unwatched.empty());
}

TEST_CASE("a page that shows next to nothing after its data is gone says so", "[render]") {
  Rig rig;
  rig.origin.set("/no-row", json(406, R"({"code": "PGRST116"})"));
  rig.other_origin().set("/gone", json(410, "{}", kOpen));
  const std::string say = ".then(() => app.textContent = 'Þessi vara er ekki til')";
  rig.app("/message", "fetch('/status/404')" + say);
  rig.app("/spinner", "fetch('/status/404').then(r => r.json())");
  rig.app("/blank", "app.textContent = ''; fetch('/no-row')");
  rig.app("/other", "fetch('" + rig.other_origin().url("/gone") + "')" + say);
  rig.app("/outage", "fetch('/status/503').then(() => fetch('/status/404'))" + say);
  rig.app("/unacceptable", "fetch('/status/406')");
  rig.app("/content", "app.textContent = 'Blue kettle. '.repeat(10); fetch('/status/404')");
  auto renders =
      rig.render_all({"/message", "/spinner", "/blank", "/other", "/outage", "/unacceptable", "/content"});
  for (const char* path : {"/message", "/spinner", "/blank", "/other"}) {
    CAPTURE(path);
    CHECK(captured(renders[path]).status == 200);
    CHECK_THAT(renders[path].data_gone, has("answered 4"));
  }
  CHECK_THAT(failure_of(renders["/outage"]), has("answered 503"));
  CHECK_THAT(failure_of(renders["/unacceptable"]), has("answered 406"));
  captured(renders["/content"]);
  for (const char* path : {"/outage", "/unacceptable", "/content"}) CHECK(renders[path].data_gone.empty());
}

TEST_CASE("a withheld request reaches no server, is in no list and rejects nothing", "[render]") {
  Rig rig;
  rig.request.record_requests = true;
  rig.request.without = [](const SeenRequest& request) {
    return request.method == "POST" && request.request_body == "count" &&
           header_value(request.request_headers, "x-kind") == "visit";
  };
  rig.other_origin().otherwise([](const Origin::Request&) { return json(200, "{}", kOpen); });
  const std::string post = "const other = '" + rig.other_origin().url() +
                           "'; const post = (url, body) => fetch(url, {method: 'POST', body, headers: "
                           "{'x-kind': 'visit'}});";
  rig.app("/shows", post + after_all("post('/withheld', 'count'), post(other + '/withheld', 'count'),"
                                     "post(other + '/sent', 'read')"));
  rig.app("/stuck", post + "post('/withheld', 'count').then(() => {" + kShow + "})");
  rig.app("/never-ready", post + "prerenderReady = false; post('/withheld', 'count')");
  auto renders = rig.render_all({"/shows", "/stuck", "/never-ready"});
  for (const auto& [path, render] : renders) {
    CAPTURE(path);
    CHECK_THAT(captured(render).html, has(path == "/shows" ? "Blue kettle" : "Loading"));
    CHECK(render.seen.size() == (path == "/shows" ? 2 : 1));
    CHECK(render.failed.empty());
  }
  CHECK(rig.origin.requests("/withheld").empty());
  CHECK(rig.other_origin().requests("/withheld").empty());
}

}  // namespace prerenderd::test
