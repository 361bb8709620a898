#include "http/loop.h"
#include "http/worker_pool.h"
#include "scheduler/base/text.h"
#include "scheduler/target/lease.h"
#include "scheduler/target/snapshot.h"
#include "support/catch.h"

using namespace prerenderd;

namespace {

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
  CHECK(made.at(0).body.gzip.empty());
  CHECK(std::get<RenderFailure>(make_snapshots(render, {{Device::desktop, Device::mobile}})).reason ==
        "no snapshot for mobile");
  CHECK(std::holds_alternative<RenderFailure>(
      make_snapshots({.captures = {{.status = 302}}}, {{Device::desktop}})));
}

TEST_CASE("text from outside becomes one valid line", "[schedule]") {
  CHECK(one_line("a\r\n\x1b[2Jb\xff\n") == "a   [2Jb\uFFFD");
  CHECK(one_line("caf\xc3\xa9", 4) == "caf\uFFFD");
}
