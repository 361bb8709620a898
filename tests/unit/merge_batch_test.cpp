#include "scheduler/base/merge_batch.h"

#include <map>
#include <random>
#include <string>

#include "support/catch.h"

namespace prerenderd {
namespace {

struct Log {
  std::string text;

  void merge(const Log& later) { text += later.text; }
};

using Batch = MergeBatch<int, Log>;

template <class Jobs>
std::string spelled(const Jobs& jobs) {
  std::string out;
  for (const auto& job : jobs) out += std::to_string(job.key) + job.payload.text + " ";
  return out;
}

TEST_CASE("a flush holds each key once, by priority and then arrival", "[merge_batch]") {
  Batch batch(10);
  batch.add(1, {"a"}, 0);
  batch.add(2, {"b"}, 1);
  batch.add(3, {"c"}, 0);
  batch.add(4, {"d"}, 0);
  batch.add(3, {"e"}, 5);
  batch.add(2, {"f"}, 0);
  CHECK(batch.size() == 4);
  CHECK(spelled(batch.take()) == "3ce 2bf 1a 4d ");
  CHECK(batch.empty());
}

TEST_CASE("the order of a flush is pluggable", "[merge_batch]") {
  const auto by_key = [](const auto& a, const auto& b) { return a.key < b.key; };
  MergeBatch<int, Log, decltype(by_key)> batch(10);
  for (const int key : {3, 1, 2}) batch.add(key, {}, key);
  CHECK(spelled(batch.take()) == "1 2 3 ");
}

TEST_CASE("a full batch refuses new keys and still merges repeats", "[merge_batch]") {
  Batch batch(2);
  CHECK(batch.add(1, {"a"}));
  CHECK(batch.add(1, {"b"}));
  CHECK(batch.add(2, {"c"}));
  CHECK_FALSE(batch.add(3, {"d"}));
  CHECK(batch.add(2, {"e"}));
  CHECK(spelled(batch.take()) == "1ab 2ce ");
}

TEST_CASE("a failed flush returns ahead of what arrived during it", "[merge_batch]") {
  Batch batch(2);
  batch.add(1, {"old"});
  batch.add(2, {"old"});
  auto failed = batch.take();
  batch.add(3, {"new"});
  batch.add(2, {"new"});
  batch.restore(std::move(failed));
  CHECK(spelled(batch.take()) == "1old 2oldnew 3new ");
}

TEST_CASE("endless failures keep the batch bounded, and a success frees it", "[merge_batch]") {
  Batch batch(10);
  int key = 0;
  std::size_t accepted = 0;
  for (int flush = 0; flush < 20; ++flush) {
    auto failed = batch.take();
    for (int i = 0; i < 15; ++i) accepted += batch.add(++key, {}) ? 1 : 0;
    batch.restore(std::move(failed));
  }
  CHECK(accepted == 20);
  CHECK(batch.take().size() == accepted);
  batch.stored();
  CHECK(batch.add(0, {}));
}

TEST_CASE("whatever a batch accepts is stored once, in order", "[merge_batch]") {
  std::mt19937 random(GENERATE(1, 2, 3));
  Batch batch(300);
  std::map<int, std::string> accepted;
  std::map<int, std::string> stored;
  const auto add_some = [&] {
    for (auto left = random() % 500; left > 0; --left) {
      const int key = static_cast<int>(random() % 900) << 20;
      const std::string text = std::to_string(random() % 10);
      if (batch.add(key, {text}, static_cast<int>(random() % 3))) accepted[key] += text;
    }
  };
  for (int left = 40; left >= 0; --left) {
    add_some();
    const std::size_t size = batch.size();
    auto jobs = batch.take();
    REQUIRE(jobs.size() == size);
    REQUIRE(std::is_sorted(jobs.begin(), jobs.end(), StrongestFirst()));
    if (left > 0) add_some();
    if (left > 0 && random() % 2 == 0) {
      batch.restore(std::move(jobs));
      continue;
    }
    for (const auto& job : jobs) stored[job.key] += job.payload.text;
    batch.stored();
  }
  CHECK(stored == accepted);
}

}  // namespace
}  // namespace prerenderd
