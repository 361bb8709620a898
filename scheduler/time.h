#pragma once

#include <chrono>

namespace prerenderd {

using namespace std::chrono_literals;

using Duration = std::chrono::milliseconds;
using Seconds = std::chrono::duration<double>;
using Instant = std::chrono::steady_clock::time_point;
using WallTime = std::chrono::sys_time<Duration>;

}  // namespace prerenderd
