#pragma once

#include <chrono>
#include <string>

namespace prerenderd {

using namespace std::chrono_literals;

using Duration = std::chrono::milliseconds;
using Seconds = std::chrono::duration<double>;
using Instant = std::chrono::steady_clock::time_point;
using WallTime = std::chrono::sys_time<Duration>;

// Such as "2026-01-08T05:31:00.250Z".
std::string rfc3339(WallTime time);

}  // namespace prerenderd
