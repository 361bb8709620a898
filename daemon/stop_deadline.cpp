#include "daemon/stop_deadline.h"

#include <spdlog/spdlog.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>

namespace prerenderd {
namespace {

// The log is written by a thread of its own.
constexpr Duration kTimeToLog = 1s;

bool lasts(const std::stop_token& ended, Duration span) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, ended, span, [] { return false; });
  return !ended.stop_requested();
}

}  // namespace

StopDeadline::StopDeadline(Duration limit)
    : watcher_([limit](const std::stop_token& ended) {
        if (!lasts(ended, limit - kTimeToLog)) return;
        spdlog::error("some work would not end; leaving without it");
        if (lasts(ended, kTimeToLog)) std::_Exit(1);
      }) {}

}  // namespace prerenderd
