// Time per job through the merge batch, at 10,000 and at 1,000,000 distinct keys.

#include "scheduler/base/merge_batch.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <stdexcept>
#include <vector>

#include "scheduler/base/ids.h"

namespace prerenderd {
namespace {

constexpr std::size_t kKeysPerRound = 5'000'000;
constexpr int kRounds = 5;

struct Count {
  std::int64_t requests = 1;

  void merge(const Count& later) { requests += later.requests; }
};

struct Workload {
  const char* name;
  unsigned priorities;
  std::size_t adds_per_key;
};

// Every flush has keys of its own: a CPU learns the branches of 10,000 keys that keep coming back.
std::vector<std::vector<TargetId>> make_flushes(const Workload& workload, std::size_t distinct) {
  std::mt19937_64 random(distinct);
  std::vector<std::vector<TargetId>> flushes(kKeysPerRound / distinct);
  for (auto& keys : flushes) {
    for (std::size_t i = 0; i < distinct; ++i)
      keys.insert(keys.end(), workload.adds_per_key, TargetId(random() >> 1));
    std::shuffle(keys.begin(), keys.end(), random);
  }
  return flushes;
}

// Adding, flushing and reading, in CPU time so that other programs count for little.
double nanoseconds_per_job(const Workload& workload, std::size_t distinct) {
  const auto flushes = make_flushes(workload, distinct);
  MergeBatch<TargetId, Count> batch(distinct);
  const auto fill_and_flush = [&](const std::vector<TargetId>& keys) {
    for (const TargetId key : keys)
      batch.add(key, {}, static_cast<int>(static_cast<unsigned>(key) % workload.priorities));
    std::size_t requests = 0;
    const auto jobs = batch.take();
    for (const auto& job : jobs) requests += job.payload.requests;
    batch.stored();
    if (jobs.size() != distinct || requests != keys.size()) throw std::logic_error("the batch lost a job");
  };
  fill_and_flush(flushes.back());  // grows the batch to its working size

  const std::clock_t start = std::clock();
  for (const auto& keys : flushes) fill_and_flush(keys);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  return 1e9 * seconds / static_cast<double>(kKeysPerRound * workload.adds_per_key);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

bool report(const Workload& workload) {
  std::vector<double> small;
  std::vector<double> large;
  for (int round = 0; round < kRounds; ++round) {
    small.push_back(nanoseconds_per_job(workload, 10'000));
    large.push_back(nanoseconds_per_job(workload, 1'000'000));
  }
  const double ratio = median(large) / median(small);
  fmt::print("| {} | {:.0f} ns | {:.0f} ns | {:.2f}{} |\n", workload.name, median(small), median(large),
             ratio, ratio <= 3 ? "" : " (missed)");
  return ratio <= 3;
}

}  // namespace
}  // namespace prerenderd

int main() try {
  using prerenderd::report;
  fmt::print("| Jobs | 10,000 keys | 1,000,000 keys | Ratio (at most 3) |\n| --- | --- | --- | --- |\n");
  bool met = report({"Each key once, one priority", 1, 1});
  met &= report({"Each key once, three priorities", 3, 1});
  met &= report({"Each key twice, three priorities", 3, 2});
  return met ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
