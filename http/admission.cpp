#include "http/admission.h"

namespace prerenderd::http {

// One gate of one class.
struct Lane {
  // Lives in the waiting coroutine's frame.
  struct Waiter {
    explicit Waiter(Lane& owner) : lane(owner), place(owner.waiters.insert(owner.waiters.end(), this)) {}
    Waiter(const Waiter&) = delete;
    ~Waiter() {
      if (place) lane.waiters.erase(*place);
    }

    Lane& lane;
    std::optional<std::list<Waiter*>::iterator> place;
    Signal woken;
    Slot slot;
  };

  Slot take() {
    in_use.Set(++held);
    return Slot(this);
  }

  // A free slot goes straight to the first waiter, so a newcomer cannot overtake it.
  void hand_over() {
    while (held < slots && !waiters.empty()) {
      Waiter& first = *waiters.front();
      waiters.pop_front();
      first.place.reset();
      first.slot = take();
      first.woken.notify();
    }
  }

  metrics::Counter& shed;
  metrics::Gauge& in_use;
  metrics::Histogram& wait_seconds;
  int slots = 0;
  int held = 0;
  std::list<Waiter*> waiters;
};

void LeaveLane::operator()(Lane* lane) const {
  lane->in_use.Set(--lane->held);
  lane->hand_over();
}

Admission::Admission(metrics::Catalogue& metrics, AdmissionLimits limits) {
  constexpr std::array kClasses{"crawler", "human", "operator", "worker"};
  constexpr std::array kGates{"lookups", "misses"};
  for (std::size_t c = 0; c < kClasses.size(); ++c) {
    for (std::size_t g = 0; g < kGates.size(); ++g) {
      lanes_[c][g] = std::make_unique<Lane>(Lane{metrics.admission_shed(kClasses[c], kGates[g]),
                                                 metrics.admission_slots_in_use(kClasses[c], kGates[g]),
                                                 metrics.admission_wait_seconds(kClasses[c], kGates[g])});
    }
  }
  set_limits(limits);
}

Admission::~Admission() = default;

void Admission::set_limits(const AdmissionLimits& limits) {
  limits_ = limits;
  for (std::size_t c = 0; c < lanes_.size(); ++c) {
    for (std::size_t g = 0; g < lanes_[c].size(); ++g) {
      lanes_[c][g]->slots = limits.slots[c][g];
      lanes_[c][g]->hand_over();
    }
  }
}

Task<std::optional<Slot>> Admission::enter(TrafficClass traffic_class, Gate gate, const Request& request) {
  Lane& lane = *lanes_.at(static_cast<std::size_t>(traffic_class)).at(static_cast<std::size_t>(gate));
  if (lane.held < lane.slots) {
    lane.wait_seconds.Observe(0);
    co_return lane.take();
  }
  if (lane.slots > 0 && std::ssize(lane.waiters) < limits_.max_waiters) {
    const Clock::time_point start = Clock::now();
    Lane::Waiter waiter(lane);
    const Request::Watch watch(request, waiter.woken);
    if (!request.client_left()) co_await waiter.woken.wait(0, start + limits_.timeout);
    lane.wait_seconds.Observe(std::chrono::duration<double>(Clock::now() - start).count());
    if (request.client_left()) co_return std::nullopt;
    if (waiter.slot) co_return std::move(waiter.slot);
  }
  lane.shed.Increment();
  co_return std::nullopt;
}

Response shed_response() {
  Response response =
      text_response(503, "Too many requests of this kind are in progress. Try again shortly.");
  response.headers.emplace_back("retry-after", "2");
  return response;
}

}  // namespace prerenderd::http
