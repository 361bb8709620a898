#include "http/client.h"

#include "http/address.h"
#include "scheduler/base/gzip.h"
#include "support/catch.h"
#include "support/origin.h"

namespace prerenderd::http {
namespace {

using namespace std::chrono_literals;
using Failure = Fetched::Failure;

struct Fixture {
  Task<> fetch_into(Fetch request, Fetched& result) { result = co_await client.fetch(std::move(request)); }

  Fetched fetch(Fetch request) {
    Fetched result;
    loop.run(fetch_into(std::move(request), result));
    return result;
  }

  Fetched fetch_gzip(std::string body, Fetch request = {}) {
    origin.set("/packed", {.body = std::move(body), .headers = {{"content-encoding", "gzip"}}});
    request.url = origin.url("/packed");
    return fetch(std::move(request));
  }

  test::Origin origin;
  Loop loop;
  Client client{loop};
};

TEST_CASE_METHOD(Fixture, "a request goes out as given, and a redirect is not followed", "[http]") {
  origin.set("/form", {.status = 302, .body = "moved", .headers = {{"Location", "/there"}}});
  const std::string body(3'000'000, 'b');
  const Fetched answer = fetch({"POST", origin.url("/form?a=%2F"), {{"user-agent", "ours"}}, body});
  CHECK(answer.status == 302);
  CHECK(answer.body == "moved");
  CHECK(header(answer.headers, "location") == "/there");
  const auto sent = origin.requests();
  REQUIRE(sent.size() == 1);
  CHECK(sent[0].target == "/form?a=%2F");
  CHECK((sent[0].body == body));
  CHECK(header(sent[0].headers, "user-agent") == "ours");
  CHECK(fetch({"HEAD", origin.url("/form")}).status == 302);
}

TEST_CASE_METHOD(Fixture, "gzip may have several members and trailing bytes, but may not be cut", "[http]") {
  const std::string text(100'000, 'a');
  const std::string packed = gzip(text);
  const Fetched whole = fetch_gzip(packed + gzip("b") + "\n");
  CHECK(whole.ok());
  CHECK((whole.body == text + "b"));
  CHECK(header(whole.headers, "content-encoding").empty());
  CHECK(fetch_gzip("").ok());
  CHECK(fetch_gzip(packed.substr(0, packed.size() - 4)).failure == Failure::transport);
  CHECK(fetch_gzip("not gzip").failure == Failure::transport);
  CHECK(fetch_gzip(packed, {.decompress = false}).body == packed);

  const Fetched bomb = fetch_gzip(packed, {.max_bytes = 1000});
  CHECK(bomb.failure == Failure::too_large);
  CHECK(bomb.body.size() == 1000);
}

TEST_CASE_METHOD(Fixture, "failures are values", "[http]") {
  origin.set("/drop", {.drop = true});
  CHECK(fetch({.url = origin.url("/hang"), .timeout = 50ms}).failure == Failure::timeout);
  CHECK(fetch({.url = origin.url("/drop")}).failure == Failure::transport);
  CHECK(fetch({.url = "file://" PRERENDERD_SOURCE_DIR "/CMakeLists.txt"}).failure == Failure::transport);
  CHECK(fetch({.url = origin.url("/split"), .headers = {{"a", "b\r\nc: d"}}}).failure == Failure::transport);
  CHECK(origin.requests("/split").empty());
}

TEST_CASE_METHOD(Fixture, "public_only refuses a private address, also on an open connection", "[http]") {
  CHECK(fetch({.url = origin.url("/private"), .public_only = true}).failure == Failure::refused_address);
  CHECK(fetch({.url = origin.url("/status/200")}).status == 200);
  CHECK(fetch({.url = origin.url("/private"), .public_only = true}).failure == Failure::refused_address);
  CHECK(origin.requests("/private").empty());
}

Task<> many_then_abort(Fixture& fixture, std::vector<Fetched>& results) {
  TaskGroup tasks(fixture.loop);
  for (Fetched& result : results) {
    const bool hangs = &result == results.data();
    tasks.spawn("fetch",
                fixture.fetch_into(
                    {.url = fixture.origin.url(hangs ? "/hang" : "/status/201"), .timeout = 60s}, result));
  }
  co_await tasks.drain_to(1, Clock::now() + 30s);
  fixture.client.abort();
  co_await tasks.join();
}

TEST_CASE_METHOD(Fixture, "one slow fetch stalls no other, and abort ends it", "[http]") {
  std::vector<Fetched> results(30);
  loop.run(many_then_abort(*this, results));
  CHECK(results[0].error == "the daemon is stopping");
  CHECK(std::ranges::count(results, 201, &Fetched::status) == 29);
  CHECK_FALSE(fetch({.url = origin.url("/status/200")}).ok());
}

TEST_CASE("private addresses are known in every wrapping", "[http]") {
  for (const char* address :
       {"127.0.0.1", "10.1.2.3", "172.31.255.255", "192.168.0.1", "169.254.1.1", "100.64.0.1", "0.0.0.0",
        "224.0.0.1", "255.255.255.255", "::", "[::1]", "fe80::1%eth0", "fd00::1", "ff02::1",
        "::ffff:10.0.0.1", "64:ff9b::7f00:1", "2002:c0a8:1::", "a.name", ""}) {
    CAPTURE(address);
    CHECK(is_private_address(address));
  }
  for (const char* address :
       {"203.0.113.9", "172.32.0.1", "100.128.0.1", "2001:db8::1", "::ffff:203.0.113.9"}) {
    CAPTURE(address);
    CHECK_FALSE(is_private_address(address));
  }
}

}  // namespace
}  // namespace prerenderd::http
