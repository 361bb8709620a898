#include "daemon/node/batcher.h"

#include <spdlog/spdlog.h>

namespace prerenderd {
namespace {

constexpr Duration kRetryGap = 500ms;

}  // namespace

Flusher::Flusher(Node& node, std::string_view name, Duration interval)
    : node_(node), name_(name), interval_(interval) {}

bool Flusher::note_added(bool accepted) {
  if (!accepted) {
    node_.metrics.batch_refused(name_).Increment();
    return false;
  }
  if (added_++ == taken_) work_.notify();
  return true;
}

Task<bool> Flusher::flush_once() {
  co_await flushed_.wait_until([this] { return !flushing_; }, Instant::max());
  const std::uint64_t covered = taken_ = added_;
  const std::size_t jobs = size();
  demanded_ = false;
  if (jobs == 0) co_return true;

  flushing_ = true;
  const Instant began = Clock::now();
  try {
    co_await hand_off();
    stored_ = covered;
    failing_ = false;
    node_.metrics.batch_flush_size(name_).Observe(static_cast<double>(jobs));
    node_.metrics.batch_flush_seconds(name_).Observe(Seconds(Clock::now() - began).count());
  } catch (const std::exception& error) {
    if (!std::exchange(failing_, true)) spdlog::warn("{} are kept for a retry: {}", name_, error.what());
  }
  flushing_ = false;
  flushed_.notify();
  co_return !failing_;
}

Task<bool> Flusher::flush(Instant deadline) {
  const std::uint64_t wanted = added_;
  if (stored_ >= wanted) co_return true;
  demanded_ = true;
  work_.notify();
  co_await flushed_.wait_until([&] { return stored_ >= wanted || node_.loop.stopping(); }, deadline);
  // Work that ends during the stop may find run() gone.
  if (stored_ < wanted && node_.loop.stopping()) co_await flush_once();
  co_return stored_ >= wanted;
}

Task<> Flusher::run() {
  const auto stopping = [this] { return node_.loop.stopping(); };
  const Loop::StopHook wake = node_.loop.notify_on_stop(work_);
  while (!stopping()) {
    co_await work_.wait_until([&] { return size() > 0 || stopping(); }, Instant::max());
    co_await work_.wait_until([&] { return demanded_ || stopping(); }, Clock::now() + interval_);
    if (!co_await flush_once()) co_await node_.loop.sleep(kRetryGap);
  }
  co_await flush_once();
  flushed_.notify();
}

}  // namespace prerenderd
