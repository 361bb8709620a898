#include "daemon/render/chromium/starts.h"

namespace prerenderd::chromium {

Task<Starts::Turn> Starts::take() {
  const std::uint64_t place = asked_++;
  const auto latest = Clock::now() + limits_.wait;
  co_await changed_.wait_until([&] { return given_ == place; }, Clock::time_point::max());
  while (Clock::now() < latest) {
    const auto next_to_end = ends_.upper_bound(Clock::now());
    if (std::distance(next_to_end, ends_.end()) < limits_.at_once) break;
    co_await changed_.wait(changed_.generation(), std::min(*next_to_end, latest));
  }
  ++given_;
  changed_.notify();
  const auto end = ends_.insert(Clock::now() + limits_.turn);
  co_return Turn(nullptr, [this, end](void*) {
    ends_.erase(end);
    changed_.notify();
  });
}

}  // namespace prerenderd::chromium
