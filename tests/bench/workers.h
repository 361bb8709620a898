#pragma once

#include <fmt/format.h>

#include <atomic>
#include <functional>
#include <thread>

#include "scheduler/base/time.h"
#include "support/daemon.h"

// Four outside workers that claim and complete 100 pages at a time, with no render.
namespace prerenderd::test {

// More members for the result of the page at a URL, each with a comma before it.
using MoreOfResult = std::function<std::string(std::string_view url)>;

// Builds its calls as text, so that the two cores go to the daemon and the database.
inline void work(const Daemon& daemon, std::atomic<long>& left, const MoreOfResult& more) {
  const http::Headers json{{"content-type", "application/json"}};
  while (left > 0) {
    const std::string jobs = fetch("POST", daemon.admin_url() + "/v1/leases", json, R"({"limit": 100})").body;
    std::string results;
    long count = 0;
    constexpr std::string_view kLease = R"("lease":")";
    constexpr std::string_view kUrl = R"("url":")";
    for (auto at = jobs.find(kLease); at != std::string::npos; at = jobs.find(kLease, at + 1), ++count) {
      const std::string_view url = std::string_view(jobs).substr(jobs.find(kUrl, at) + kUrl.size());
      results += fmt::format(
          R"(,{{"lease":"{}","snapshots":[{{"device":"desktop","status":200,"html":"<p>x</p>"}}]{}}})",
          jobs.substr(at + kLease.size(), 32), more ? more(url.substr(0, url.find('"'))) : "");
    }
    if (count == 0) return;
    const Fetched answer = fetch("POST", daemon.admin_url() + "/v1/leases/results", json,
                                 R"({"results":[)" + results.substr(1) + "]}");
    if (!answer.has(fmt::format(R"("accepted":{},)", count))) throw std::runtime_error(answer.body);
    left -= count;
  }
}

inline double jobs_per_second(const Daemon& daemon, long jobs, const MoreOfResult& more = {}) {
  std::atomic<long> left = jobs;
  const auto began = std::chrono::steady_clock::now();
  {
    std::array<std::jthread, 4> workers;
    for (std::jthread& worker : workers) worker = std::jthread([&] { work(daemon, left, more); });
  }
  return static_cast<double>(jobs - left) / Seconds(std::chrono::steady_clock::now() - began).count();
}

}  // namespace prerenderd::test
