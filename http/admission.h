#pragma once

#include <array>
#include <chrono>
#include <list>
#include <memory>
#include <optional>

#include "http/server.h"

namespace prerenderd::http {

enum class TrafficClass { crawler, human, operator_, worker };
enum class Gate { lookups, misses };

struct AdmissionLimits {
  std::array<std::array<int, 2>, 4> slots{};  // by class, then by gate
  int max_waiters = 0;                        // at each gate of each class
  std::chrono::milliseconds timeout{};
};

struct Lane;
struct LeaveLane {
  void operator()(Lane* lane) const;
};
// A place past a gate, given back when destroyed.
using Slot = std::unique_ptr<Lane, LeaveLane>;

// Separate slots for each traffic class at each gate, so that slow work of one kind delays no other.
class Admission {
 public:
  Admission(metrics::Catalogue& metrics, AdmissionLimits limits);
  ~Admission();

  // Waits in order of arrival. Nothing if the request was shed, or if its client left.
  Task<std::optional<Slot>> enter(TrafficClass traffic_class, Gate gate, const Request& request);
  // Slots already held stay held.
  void set_limits(const AdmissionLimits& limits);

 private:
  AdmissionLimits limits_;
  std::array<std::array<std::unique_ptr<Lane>, 2>, 4> lanes_;
};

// 503 with Retry-After.
Response shed_response();

}  // namespace prerenderd::http
