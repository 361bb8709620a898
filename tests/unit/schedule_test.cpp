#include "http/loop.h"
#include "http/worker_pool.h"
#include "scheduler/base/text.h"
#include "scheduler/render/recording.h"
#include "scheduler/source/sighting.h"
#include "scheduler/target/lease.h"
#include "scheduler/target/snapshot.h"
#include "support/catch.h"

using namespace prerenderd;

namespace {

SeenRequest seen(const std::string& path, const std::string& body, const std::string& method = "GET") {
  const bool document = body.starts_with('<');
  return {.document = document,
          .method = method,
          .url = "https://shop.example" + path,
          .response_headers = {{"content-type", document ? "text/html" : "application/json"}},
          .response_body = body};
}

Task<> wait_twice(Signal& signal, std::vector<bool>& woken) {
  const auto before_the_check = signal.generation();
  signal.notify();
  woken.push_back(co_await signal.wait(before_the_check, Instant::max()));
  woken.push_back(co_await signal.wait(signal.generation(), Clock::now()));
}

Task<> throw_on_a_thread(WorkerPool& pool) {
  co_await pool.run([] { throw std::out_of_range("from a thread"); });
}

}  // namespace

TEST_CASE("a wake-up between the check and the wait is kept", "[schedule]") {
  Loop loop;
  Signal signal;
  std::vector<bool> woken;
  loop.run(wait_twice(signal, woken));
  CHECK(woken == std::vector{true, false});
}

TEST_CASE("a pool returns what its work threw, and refuses work past its bound", "[schedule]") {
  Loop loop;
  WorkerPool roomy(loop, 1, 1);
  WorkerPool full(loop, 1, 0);
  CHECK_THROWS_AS(loop.run(throw_on_a_thread(roomy)), std::out_of_range);
  CHECK_THROWS_AS(loop.run(throw_on_a_thread(full)), PoolFull);
}

TEST_CASE("a lease token survives its text form, and nothing else parses", "[schedule]") {
  const auto token = LeaseToken::parse(LeaseToken{TargetId{-5}, 77}.text()).value();
  CHECK((token.target == TargetId{-5} && token.secret == 77));
  for (const std::string& text :
       {std::string(), std::string(31, 'a'), std::string(32, 'x'), "-" + std::string(31, '1')}) {
    CHECK(!LeaseToken::parse(text));
  }
}

TEST_CASE("early renders keep to the warm rate, with no burst after idling", "[schedule]") {
  ClaimPolicy policy;
  int taken = 0;
  for (Instant now{}; now < Instant{} + 10s; now += 10ms) {
    const int allowed = policy.warm_allowance(2, now);
    policy.note_claimed(allowed, allowed);
    taken += allowed;
  }
  CHECK((taken == 20 || taken == 21));
  CHECK(policy.warm_allowance(2, Instant{} + 1h) == 2);
  CHECK(policy.warm_allowance(0, Instant{} + 2h) == 0);
}

TEST_CASE("one place in ten is kept for routine work, however small the claims", "[schedule]") {
  ClaimPolicy policy;
  int kept = 0;
  for (int i = 0; i < 100; ++i) {
    kept += policy.routine_share(1);
    policy.note_claimed(1, 0);
  }
  CHECK(kept == 10);
}

TEST_CASE("an outage spaces claims by at most half a minute, and one success ends it", "[schedule]") {
  ClaimPolicy policy;
  const Instant now{};
  for (int i = 0; i < 8; ++i) {
    CHECK(!policy.in_outage());
    policy.note_result(true, now);
  }
  for (int i = 0; i < 100; ++i) policy.note_trial(now);
  CHECK((policy.in_outage() && policy.resumes_at() == now + 30s));
  policy.note_result(false, now);
  CHECK(!policy.in_outage());
}

TEST_CASE("a snapshot keeps safe headers only, and needs every device", "[schedule]") {
  const Render render{
      .captures = {{.status = 301, .headers = {{"location", "/new"}, {"set-cookie", "a=b"}}}}};
  const auto made = std::get<std::vector<Snapshot>>(make_snapshots(render, {{Device::desktop}}));
  CHECK(made.at(0).headers == "location: /new\r\n");
  CHECK(made.at(0).body.empty());
  CHECK(std::get<RenderFailure>(make_snapshots(render, {{Device::desktop, Device::mobile}})).reason ==
        "no snapshot for mobile");
  CHECK(std::holds_alternative<RenderFailure>(
      make_snapshots({.captures = {{.status = 302}}}, {{Device::desktop}})));
}

TEST_CASE("a page is tied to its sources only if all can be probed", "[schedule]") {
  const std::vector<std::string> origins{"https://shop.example"};
  Render render{
      .seen = {seen("/p/1", "<script src=/a.js></script>"), seen("/api/1", "{}"), seen("/api/1", "{}")}};
  const PageSources whole = learned_sources(render, origins, {});
  CHECK((whole.tied && whole.sightings.size() == 2 && whole.sightings[0].shell));

  SECTION("a POST") {
    render.seen.push_back(seen("/cart", R"({"items":1})", "POST"));
  }
  SECTION("another origin") {
    render.seen[1].url = "https://other.example/api";
  }
  SECTION("no document") {
    render.seen.erase(render.seen.begin());
  }
  SECTION("too many") {
    for (std::size_t i = 0; i < kMaxSourcesPerPage; ++i)
      render.seen.push_back(seen("/more/" + std::to_string(i), "{}"));
  }
  const PageSources partial = learned_sources(render, origins, {});
  CHECK(!partial.tied);
  CHECK(partial.sightings.size() <= kMaxSourcesPerPage);
}

TEST_CASE("a render's bytes stand for a rule's probe only if the request was the same", "[schedule]") {
  const Rule rule{.name = "p",
                  .path = Pattern(R"(^/p/(\d+)$)"),
                  .url = "https://shop.example/api/$1",
                  .fields = {{"price", "/price"}}};
  const auto source = rule_source({rule}, "https://shop.example/p/1").value();
  std::vector requests{seen("/api/1", R"({"price":1})")};
  CHECK(sources_by_rule(rule, source, {.seen = requests}).tied);
  SECTION("a cookie") {
    requests[0].request_headers = {{"cookie", "a=b"}};
  }
  SECTION("two answers") {
    requests.push_back(seen("/api/1", R"({"price":2})"));
  }
  const PageSources unsure = sources_by_rule(rule, source, {.seen = requests});
  CHECK((!unsure.tied && !unsure.sightings.at(0).seen));
}

TEST_CASE("a status that a rule declares is no failure of its source", "[schedule]") {
  const Rule rule{.name = "p",
                  .path = Pattern("^/p"),
                  .url = "https://shop.example/api",
                  .statuses = {{409, "sold out"}}};
  Render render{.failed = {seen("/api", "")}};
  render.failed[0].status = GENERATE(409, 500);
  const auto sources = sources_by_rule(rule, rule_source({rule}, "https://shop.example/p").value(), render);
  CHECK(sources.failed.empty() == (render.failed[0].status == 409));
}

TEST_CASE("a request failed if it gave no data, even on a retry, and not if it redirected", "[schedule]") {
  const auto answered = [](const std::string& path, int status, const std::string& body = "{}") {
    SeenRequest request = seen(path, body);
    request.status = status;
    return request;
  };
  Render render{.seen = {answered("/moved", 307), answered("/graphql", 200, R"({"errors":[{}]})")}};
  Unanswered unanswered;
  for (const int status : {503, 200, 503}) unanswered.note(answered("/retried", status));
  unanswered.note(answered("/down", 0));
  unanswered.note(answered("/gone", 404));
  unanswered.add_to(render);
  const auto failed = learned_sources(render, {}, {}).failed;
  REQUIRE(failed.size() == 2);
  CHECK(failed[0].what == "https://shop.example/graphql answered 200 with no data");
  CHECK(failed[1].what == "https://shop.example/down did not answer");
  CHECK(failed[1].id == learn(answered("/down", 200), {}).value().id);
}

TEST_CASE("text from outside becomes one valid line", "[schedule]") {
  CHECK(one_line("a\r\n\x1b[2Jb\xff\n") == "a   [2Jb\uFFFD");
  CHECK(one_line("caf\xc3\xa9", 4) == "caf\uFFFD");
}
