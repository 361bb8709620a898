#include "http/server.h"

#include <atomic>
#include <thread>

#include "http/admission.h"
#include "http/token.h"
#include "support/catch.h"
#include "support/wait.h"
#include "support/wire.h"

namespace prerenderd::http {
namespace {

using namespace std::chrono_literals;
using test::Wire;

// A server on a thread of its own. /hold takes the one slot of a gate until release().
class Running : Handler {
 public:
  explicit Running(std::chrono::milliseconds idle = 60s, int connections = 100,
                   std::chrono::milliseconds wait = 60s)
      : admission_(metrics, {.slots = {{{1, 1}, {1, 1}}}, .max_waiters = 2, .timeout = wait}),
        server_(loop, metrics, {"serve", "127.0.0.1", 0, 1000, connections, idle}, *this),
        thread_([this] { loop.run(server_.run()); }) {}
  ~Running() override {
    loop.post([this] {
      loop.stop();
      server_.abort();
    });
    thread_.join();
  }

  int port() const { return server_.port(); }
  void release() {
    loop.post([this] { released_.notify(); });
  }
  double refusals(std::string_view reason) { return metrics.http_refusals("serve", reason).Value(); }

  Loop loop;
  metrics::Catalogue metrics;
  std::atomic<int> arrived = 0;
  std::atomic<int> left = 0;

 private:
  std::optional<Response> answer_now(const Request& request) override {
    if (request.target == "/throw") throw std::runtime_error("a test's surprise");
    if (request.target == "/big") return Response{200, {}, std::string(64UL << 20, 'x')};
    if (request.target == "/split") return Response{200, {{"x-echo", "a\r\nset-cookie: b"}}};
    if (request.target != "/echo") return std::nullopt;
    return Response{200, {}, std::string(request.header("x-echo")).append(request.body)};
  }

  Task<Response> answer(const Request& request) override {
    ++arrived;
    const auto slot =
        co_await admission_.enter(request.target == "/human" ? TrafficClass::human : TrafficClass::crawler,
                                  request.target == "/lookup" ? Gate::lookups : Gate::misses, request);
    if (request.client_left()) ++left;
    if (!slot) co_return shed_response();
    const int order = ++admitted_;
    if (request.target == "/hold") {
      const Request::Watch watch(request, released_);
      co_await released_.wait(released_.generation(), Clock::now() + 60s);
    }
    co_return Response{200, {}, std::to_string(order)};
  }

  Admission admission_;
  Signal released_;
  int admitted_ = 0;
  Server server_;
  std::thread thread_;
};

TEST_CASE("answers that nobody reads give way to one that is read", "[http]") {
  Running server;
  Wire deaf(server.port());
  deaf.get("/big");
  Wire small(server.port());
  CHECK(small.get("/echo").answer().status == 200);
  CHECK(test::eventually([&] {
    const Wire::Answer answer = Wire(server.port()).get("/big").answer();
    REQUIRE((answer.status == 200 || answer["retry-after"] == "1"));
    return answer.status == 200;
  }));
  CHECK(server.refusals("slow") == 1);
  CHECK(deaf.answer().body.size() < 64UL << 20);
}

TEST_CASE("connections persist, pipeline and close as the client asks", "[http]") {
  Running server;
  Wire wire(server.port());
  wire.send(
      "GET /echo HTTP/1.1\r\nX-ECHO: one\r\n\r\nGET /later HTTP/1.1\r\n\r\nHEAD /echo HTTP/1.1\r\nx-echo: "
      "abc\r\n\r\n");
  CHECK(wire.answer().body == "one");
  CHECK(wire.answer().body == "1");
  CHECK(wire.answer(true)["content-length"] == "3");
  CHECK(wire.send("GET /echo HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").answer()["connection"] ==
        "keep-alive");
  CHECK(wire.get("/throw").answer().status == 500);
  CHECK(wire.get("/split").answer()["set-cookie"].empty());
  CHECK(wire.get("/big").answer().body.size() == 64UL << 20);
  CHECK(wire.send("GET /echo HTTP/1.0\r\n\r\n").answer()["connection"] == "close");
  CHECK(wire.ends());
}

TEST_CASE("bodies arrive whole, in chunks, or after 100 Continue", "[http]") {
  Running server;
  Wire wire(server.port());
  REQUIRE(
      wire.send("POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n").answer().status ==
      100);
  CHECK(wire.send("ab").answer().body == "ab");
  wire.send(
      "POST /echo HTTP/1.1\r\nX-Echo: >\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nc\r\n2\r\nde\r\n0\r\nT: "
      "1\r\n\r\n");
  CHECK(wire.answer().body == ">cde");
  CHECK(wire.get("/echo", "X-Echo: " + std::string(60'000, 'h') + "\r\n").answer().body.size() == 60'000);
}

TEST_CASE("each limit has its status", "[http]") {
  Running server;
  const auto status = [&](const std::string& bytes) {
    return Wire(server.port()).send(bytes).answer().status;
  };
  std::string many;
  for (int i = 0; i < 7000; ++i) many += "x-abc: def\r\n";
  CHECK(status("GET /echo HTTP/1.1\r\n" + many + "\r\n") == 431);
  CHECK(status("GET /" + std::string(200'000, 'a')) == 431);
  CHECK(status("POST /echo HTTP/1.1\r\nContent-Length: 1001\r\n\r\n") == 413);
  CHECK(status("POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3e9\r\n" + std::string(1001, 'b')) ==
        413);
  CHECK(status("POST /echo HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n") == 400);
  CHECK(status("\x16\x03\x01 not HTTP\r\n\r\n") == 400);
  CHECK(server.refusals("header") == 2);
  CHECK(server.refusals("body") == 2);
  CHECK(server.refusals("malformed") == 2);
}

TEST_CASE("idle and slow clients are let go", "[http]") {
  Running server(1s);
  Wire idle(server.port());
  Wire slow(server.port());
  Wire deaf(server.port());
  slow.send("GET /echo HT");
  deaf.get("/big");
  CHECK(slow.answer().status == 408);
  CHECK(idle.ends());
  CHECK(test::eventually([&] { return server.refusals("slow") == 2; }));
}

TEST_CASE("past the connection limit, resting connections make room and busy ones do not", "[http]") {
  Running server(60s, 1);
  Wire first(server.port());
  first.get("/hold");
  REQUIRE(test::eventually([&] { return server.arrived == 1; }));
  const Wire::Answer refused = Wire(server.port()).get("/echo").answer();
  CHECK(refused.status == 503);
  CHECK(refused["retry-after"] == "1");
  server.release();
  REQUIRE(first.answer().status == 200);
  CHECK(test::eventually([&] { return Wire(server.port()).get("/echo").answer().status == 200; }));
  CHECK(first.ends());
}

TEST_CASE("a connection that never asks for anything makes room too", "[http]") {
  Running server(60s, 1);
  Wire silent(server.port());
  CHECK(test::eventually([&] { return Wire(server.port()).get("/echo").answer().status == 200; }, 20s));
  CHECK(silent.ends());
}

TEST_CASE("a stop finishes requests in flight and closes idle connections", "[http]") {
  Running server;
  Wire idle(server.port());
  Wire busy(server.port());
  busy.get("/hold");
  REQUIRE(test::eventually([&] { return server.arrived == 1; }));
  server.loop.post([&] { server.loop.stop(); });
  CHECK(idle.ends());
  server.release();
  CHECK(busy.answer()["connection"] == "close");
}

TEST_CASE("a port in use is a clear error", "[http]") {
  struct Unused : Handler {
    Task<Response> answer(const Request& /*request*/) override { co_return Response{}; }
  } handler;
  Running server;
  Loop loop;
  const ServerOptions options{"admin", "127.0.0.1", static_cast<std::uint16_t>(server.port())};
  CHECK_THROWS_WITH(Server(loop, server.metrics, options, handler),
                    "cannot listen on 127.0.0.1:" + std::to_string(server.port()) +
                        ": Address already in use. Change admin.listen.");
}

TEST_CASE("waiters are bounded and served in order, and one that left gives up its place", "[http]") {
  Running server;
  const auto arrive = [&](const char* target) {
    const int before = server.arrived;
    auto wire = std::make_unique<Wire>(server.port());
    wire->get(target);
    REQUIRE(test::eventually([&] { return server.arrived > before; }));
    return wire;
  };
  const auto holder = arrive("/hold");
  auto leaver = arrive("/wait");
  const auto second = arrive("/wait");
  CHECK(arrive("/wait")->answer().status == 503);
  CHECK(arrive("/human")->answer().body == "2");
  CHECK(arrive("/lookup")->answer().body == "3");

  leaver.reset();
  REQUIRE(test::eventually([&] { return server.left == 1; }));
  const auto third = arrive("/wait");
  CHECK(server.metrics.admission_slots_in_use("crawler", "misses").Value() == 1);
  server.release();
  CHECK(second->answer().body == "4");
  CHECK(third->answer().body == "5");
  CHECK(server.metrics.admission_shed("crawler", "misses").Value() == 1);
  CHECK(server.metrics.admission_slots_in_use("crawler", "misses").Value() == 0);
}

TEST_CASE("a wait for a slot ends at the timeout", "[http]") {
  Running server(60s, 100, 20ms);
  Wire holder(server.port());
  holder.get("/hold");
  REQUIRE(test::eventually([&] { return server.arrived == 1; }));
  const Wire::Answer shed = Wire(server.port()).get("/wait").answer();
  CHECK(shed.status == 503);
  CHECK(shed["retry-after"] == "2");
  CHECK(server.metrics.admission_shed("crawler", "misses").Value() == 1);
}

TEST_CASE("tokens are equal only when whole", "[http]") {
  CHECK(equal_in_constant_time("secret", "secret"));
  for (const char* wrong : {"", "secre", "secrets", "secretsecret", "Secret"}) {
    CHECK_FALSE(equal_in_constant_time(wrong, "secret"));
  }
}

}  // namespace
}  // namespace prerenderd::http
