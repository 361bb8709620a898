#include <limits>

#include "scheduler/pacing/pacer.h"
#include "scheduler/pacing/poll_backoff.h"
#include "scheduler/pacing/pushback.h"
#include "scheduler/pacing/time_left.h"
#include "scheduler/pacing/trigger_queue.h"
#include "scheduler/serve/budgets.h"
#include "support/catch.h"

namespace prerenderd {
namespace {

using Submitted = TriggerQueue::Submitted;
constexpr Instant kStart{1000h};

// Drains the queue with timers that are `late`, and gives the time of each start.
std::vector<Instant> drain(TriggerQueue& queue, Instant now, Duration late = 0ms) {
  std::vector<Instant> starts;
  while (const auto next = queue.next_start(now)) {
    if (*next > now) now = *next + late;
    queue.finish(queue.start(now).value());
    starts.push_back(now);
  }
  return starts;
}

void fill(TriggerQueue& queue, int count) {
  for (int i = 0; i < count; ++i) queue.submit(TargetId{i}, 0);
}

TEST_CASE("known pages use up the fallback budget, and only other URLs are refused", "[pacing]") {
  FallbackBudget budget;
  for (int i = 0; i < 1000; ++i) REQUIRE(budget.take(true, 10, kStart));
  CHECK_FALSE(budget.take(false, 10, kStart));
  int passed = 0;
  for (int i = 0; i < 1000; ++i) passed += budget.take(false, 10, kStart + 1s) ? 1 : 0;
  CHECK(passed == 100);
}

TEST_CASE("triggers start evenly, with no burst after idling", "[pacing]") {
  TriggerQueue queue({.rate_per_second = 5});
  for (const Instant from : {kStart, kStart + 1h}) {
    fill(queue, 4);
    CHECK(drain(queue, from) == std::vector{from, from + 200ms, from + 400ms, from + 600ms});
    queue.submit(TargetId{0}, 0);
    CHECK_FALSE(queue.start(from + 799ms));
  }
}

TEST_CASE("late timers neither lower the rate nor let it be passed", "[pacing]") {
  const double rate = GENERATE(5.0, 300.0, 50'000.0);
  TriggerQueue queue({.rate_per_second = rate});
  fill(queue, 5000);
  const auto starts = drain(queue, kStart, 1ms);
  const double seconds = Seconds(starts.back() - kStart).count();
  CHECK(seconds >= 4999 / rate - 1e-9);
  CHECK(seconds <= 4999 / rate + 0.0011);
}

TEST_CASE("a tiny rate is very slow, until it is raised", "[pacing]") {
  const double rate = GENERATE(1e-7, 1e-300, std::numeric_limits<double>::denorm_min());
  TriggerQueue queue({.rate_per_second = rate});
  fill(queue, 2);
  CHECK(queue.start(kStart));
  CHECK_FALSE(queue.start(kStart + 24h * 100));
  queue.set_limits({.rate_per_second = 1});
  CHECK(queue.next_start(kStart) == kStart + 1s);

  Pacer pacer;
  for (int i = 0; i < 10'000; ++i) pacer.take(kStart, spacing_for(rate));
  CHECK(pacer.next(kStart) > kStart + 24h * 365);
}

TEST_CASE("a pause only ever delays a pacer", "[pacing]") {
  Pacer pacer;
  pacer.not_before(kStart + 5s);
  pacer.not_before(kStart + 1s);
  CHECK(pacer.next(kStart) == kStart + 5s);
  CHECK(pacer.next(kStart + 9s) == kStart + 9s);
}

TEST_CASE("the most requested target starts first, within the concurrency", "[pacing]") {
  TriggerQueue queue({.concurrency = 2});
  queue.submit(TargetId{1}, 1);
  queue.submit(TargetId{2}, 5);
  queue.submit(TargetId{3}, 1);
  queue.submit(TargetId{4}, 0);
  CHECK(queue.submit(TargetId{4}, 9) == Submitted::duplicate);
  CHECK(queue.start(kStart) == TargetId{4});
  CHECK(queue.start(kStart + 1s) == TargetId{2});
  CHECK_FALSE(queue.start(kStart + 2s));
  CHECK_FALSE(queue.next_start(kStart + 2s));
  queue.finish(TargetId{2});
  CHECK(queue.start(kStart + 2s) == TargetId{1});
}

TEST_CASE("a target that changes in flight runs again afterwards", "[pacing]") {
  TriggerQueue queue({});
  queue.submit(TargetId{1}, 9);
  queue.start(kStart);
  CHECK(queue.submit(TargetId{1}, 9) == Submitted::queued);
  queue.submit(TargetId{2}, 0);
  CHECK(queue.start(kStart + 1s) == TargetId{2});
  CHECK_FALSE(queue.start(kStart + 2s));
  queue.finish(TargetId{1});
  CHECK(queue.start(kStart + 2s) == TargetId{1});
}

TEST_CASE("a full queue and a spent budget defer, each by name", "[pacing]") {
  TriggerQueue queue({.max_pending = 2, .max_per_pass = 3});
  fill(queue, 2);
  CHECK(queue.submit(TargetId{7}, 0) == Submitted::queue_full);
  drain(queue, kStart);
  CHECK(queue.room() == 1);
  CHECK(queue.submit(TargetId{7}, 0) == Submitted::queued);
  CHECK(queue.submit(TargetId{8}, 0) == Submitted::budget);

  queue.begin_pass(3);
  CHECK(queue.room() == 0);
  CHECK_FALSE(queue.start(kStart + 1h));
  queue.begin_pass();
  CHECK(queue.submit(TargetId{8}, 0) == Submitted::queued);
  CHECK(drain(queue, kStart + 1h).size() == 2);
}

TEST_CASE("a trigger that was not done costs its own pass nothing", "[pacing]") {
  TriggerQueue queue({.max_per_pass = 2});
  fill(queue, 2);
  queue.finish(queue.start(kStart).value(), false);
  CHECK(queue.room() == 1);
  const TargetId late = queue.start(kStart + 1h).value();
  queue.begin_pass();
  queue.finish(late, false);
  CHECK(queue.room() == 2);
}

TEST_CASE("a full queue gives the place of its least requested target to a more requested one", "[pacing]") {
  TriggerQueue queue({.max_pending = 2});
  queue.submit(TargetId{1}, 5);
  queue.submit(TargetId{2}, 1);
  CHECK(queue.submit(TargetId{3}, 1) == TriggerQueue::Submitted::queue_full);
  CHECK(queue.submit(TargetId{4}, 9) == TriggerQueue::Submitted::queue_full);
  CHECK(queue.start(kStart) == TargetId{4});
  CHECK(queue.start(kStart + 1h) == TargetId{1});
  CHECK(queue.depth() == 0);
}

TEST_CASE("stopping abandons what is pending, and not what is in flight", "[pacing]") {
  TriggerQueue queue({});
  fill(queue, 3);
  queue.start(kStart);
  CHECK(queue.abandon() == 2);
  CHECK(queue.depth() == 0);
  CHECK(queue.in_flight() == 1);
  CHECK(queue.is_in_flight(TargetId{0}));
  CHECK_FALSE(queue.is_in_flight(TargetId{1}));
  CHECK_FALSE(queue.start(kStart + 1h));
}

TEST_CASE("strain slows down once per burst, and recovery is gradual", "[pacing]") {
  Pushback pushback;
  for (const int status : {200, 304, 404, 500}) CHECK(pushback.record(status, false, 9s, kStart) == 0ms);
  CHECK(pushback.slowdown(kStart) == 1);

  const int status = GENERATE(0, 429, 502, 503, 504);
  for (int i = 0; i < 50; ++i) pushback.record(status, status == 0, std::nullopt, kStart + i * 1ms);
  CHECK(pushback.slowdown(kStart + 50ms) == 2);
  for (int i = 1; i <= 60; ++i) pushback.record(status, status == 0, std::nullopt, kStart + i * 1s);
  CHECK(pushback.slowdown(kStart + 60s) == Pushback::kMaxSlowdown);
  CHECK(pushback.slowdown(kStart + 76s) == Approx(Pushback::kMaxSlowdown / 2));
  CHECK(pushback.slowdown(kStart + 5min) == 1);
}

TEST_CASE("Retry-After is honoured within a bound, and the restart is slow", "[pacing]") {
  Pushback pushback;
  CHECK(pushback.record(429, false, 2min, kStart) == 2min);
  CHECK(pushback.slowdown(kStart + 2min) == 2);
  CHECK(pushback.record(503, false, 900h, kStart) == Pushback::kLongestPause);
}

TEST_CASE("Retry-After is seconds or any HTTP date", "[pacing]") {
  constexpr WallTime kNow{784'111'747s};
  for (const char* value : {"30", "Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT",
                            "Sun Nov  6 08:49:37 1994"}) {
    CHECK(parse_retry_after(value, kNow) == 30s);
  }
  CHECK(parse_retry_after("Sat, 05 Nov 1994 08:49:37 GMT", kNow) == 0s);
  CHECK(parse_retry_after(std::string(40, '9'), kNow) > 24h);
  for (const char* value : {"", "-1", "soon", "3 days"}) CHECK_FALSE(parse_retry_after(value, kNow));
}

TEST_CASE("idle polls double up to the ceiling, and work resets them", "[pacing]") {
  PollBackoff backoff;
  for (const Duration expected : {100ms, 200ms, 400ms, 500ms, 500ms})
    CHECK(backoff.next(100ms, 500ms) == expected);
  backoff.reset();
  CHECK(backoff.next(100ms, 500ms) == 100ms);
  for (int i = 0; i < 3; ++i) CHECK(backoff.next(1s, 1s) == 1s);
}

TEST_CASE("the time left follows the recent pace", "[pacing]") {
  const Instant start{};
  TimeLeft left;
  CHECK(!left.observe(start, 100));
  CHECK(!left.observe(start + 5s, 100));
  CHECK(left.observe(start + 10s, 80) == Seconds(40));
  CHECK(left.observe(start + 130s, 60) == Seconds(360));
  CHECK(!left.observe(start + 131s, 500));
}

}  // namespace
}  // namespace prerenderd
