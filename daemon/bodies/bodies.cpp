#include "daemon/bodies/bodies.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "daemon/bodies/s3.h"
#include "daemon/node/node.h"
#include "storage/bodies.h"

namespace prerenderd {
namespace {

// A crawler may be waiting for a read.
constexpr Duration kReadTimeout = 3s;
constexpr Duration kWriteTimeout = 10s;
constexpr Duration kRetryGap = 500ms;
constexpr std::size_t kAtOnce = 16;
// Hashing less than this is quicker than handing it to a thread.
constexpr std::size_t kHashOnLoopBytes = 64UL << 10;

Task<> work_through(std::vector<Bodies::Outcome>& outcomes, std::size_t& next,
                    const std::function<Task<Bodies::Outcome>(std::size_t)>& work) {
  while (next < outcomes.size()) {
    const std::size_t own = next++;
    outcomes[own] = co_await work(own);
    if (outcomes[own] == Bodies::Outcome::failed) next = outcomes.size();
  }
}

}  // namespace

Task<Bodies::Outcome> Bodies::call(std::string_view method, const Object& object, std::string* content) {
  const bool reads = method == "GET";
  Health& health = stores_[{object.store.location, reads}];
  // While a store fails, one request at a time finds out whether it is back, and the others do not wait.
  if (health.failing && health.in_flight > 0) {
    node_.metrics.store_requests(method, "failed").Increment();
    co_return Outcome::failed;
  }
  ++health.in_flight;
  http::Fetched answer;
  // A healthy store answers a few requests with 500 or 503 too.
  for (int tries = 0; tries == 0 || (tries < 2 && answer.status >= 500); ++tries) {
    answer = co_await node_.client.fetch(s3::request(*node_.settings, method, object,
                                                     reads ? kReadTimeout : kWriteTimeout,
                                                     method == "PUT" ? *content : std::string_view()));
  }
  --health.in_flight;

  bool lost = s3::is_lost(answer);
  const auto failure = lost ? std::nullopt : s3::failure_of(answer);
  if (reads && !lost && !failure) {
    const auto damaged = [&] { return s3::digest_of(answer.body) != object.digest; };
    lost = answer.body.size() <= kHashOnLoopBytes ? damaged() : co_await node_.cpu.run(damaged);
    if (!lost) *content = std::move(answer.body);
  }
  if ((failure || (lost && reads)) && Clock::now() >= health.warn_again_at) {
    health.warn_again_at = Clock::now() + 1min;
    spdlog::warn("{} in s3://{} failed: {}", method, object.store.location,
                 failure.value_or("the object is missing or damaged, so its page is rendered again"));
  }
  health.failing = failure.has_value();
  node_.metrics.store_requests(method, failure ? "failed" : lost ? "lost" : "done").Increment();
  co_return failure ? Outcome::failed : lost ? Outcome::lost : Outcome::done;
}

Task<std::vector<Bodies::Outcome>> Bodies::for_each(std::size_t count,
                                                    std::function<Task<Outcome>(std::size_t)> work) {
  std::size_t next = 0;
  std::vector<Outcome> outcomes(count, Outcome::failed);
  TaskGroup workers(node_.loop);
  for (std::size_t i = 0; i < std::min(count, kAtOnce); ++i)
    workers.spawn("the object store", work_through(outcomes, next, work));
  co_await workers.join();
  co_return outcomes;
}

Task<Bodies::Outcome> Bodies::read(Body& body, FormerStore former) {
  if (!body.object) co_return Outcome::done;
  try {
    Outcome outcome = co_await call("GET", *body.object, &body.gzip);
    if (outcome == Outcome::failed && former == FormerStore::give_up &&
        body.object->store.location != node_.settings->snapshots.store)
      outcome = Outcome::lost;
    if (outcome == Outcome::lost) {
      co_await node_.database.run([&](storage::Connection& db) { storage::note_lost(db, *body.object); });
      node_.wakeups.announce(Topic::trigger);
    }
    co_return outcome;
  } catch (const std::runtime_error& error) {
    spdlog::debug("a body was not read: {}", error.what());
  }
  co_return Outcome::failed;
}

Task<bool> Bodies::read_all(std::span<Body* const> bodies, FormerStore former) {
  const auto outcomes =
      co_await for_each(bodies.size(), [&](std::size_t i) { return read(*bodies[i], former); });
  co_return std::ranges::count(outcomes, Outcome::failed) == 0;
}

Task<Bodies::Outcome> Bodies::write(Body& body, Object object, Instant deadline) {
  while (co_await call("PUT", object, &body.gzip) != Outcome::done) {
    if (Clock::now() + kRetryGap >= deadline || !co_await node_.loop.sleep(kRetryGap))
      co_return Outcome::failed;
  }
  body.object = std::move(object);
  co_return Outcome::done;
}

Task<bool> Bodies::write_all(ObjectStore store, std::span<Body* const> bodies, Instant deadline) {
  if (bodies.empty()) co_return true;
  std::vector<std::string> digests;
  const auto condemned = co_await node_.database.run([&](storage::Connection& db) {
    for (const Body* body : bodies) digests.push_back(s3::digest_of(body->gzip));
    return storage::announce_objects(db, store, digests);
  });
  std::vector<std::size_t> wanted;
  for (std::size_t i = 0; i < bodies.size(); ++i) {
    if (std::ranges::find(condemned, digests[i]) == condemned.end()) wanted.push_back(i);
  }
  const auto outcomes = co_await for_each(wanted.size(), [&](std::size_t i) {
    return write(*bodies[wanted[i]], {store, digests[wanted[i]]}, deadline);
  });
  co_return std::ranges::count(outcomes, Outcome::failed) == 0;
}

Task<std::vector<Object>> Bodies::delete_all(std::span<const Object> objects) {
  const auto outcomes =
      co_await for_each(objects.size(), [&](std::size_t i) { return call("DELETE", objects[i], nullptr); });
  std::vector<Object> gone;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    if (outcomes[i] != Outcome::failed) gone.push_back(objects[i]);
  }
  co_return gone;
}

}  // namespace prerenderd
