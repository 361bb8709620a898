#pragma once

#include <chrono>
#include <functional>

namespace prerenderd::test {

using namespace std::chrono_literals;

// Returns true as soon as `happened` does. The limit is only there to end a failing test.
bool eventually(const std::function<bool()>& happened, std::chrono::milliseconds limit = 60s);

}  // namespace prerenderd::test
