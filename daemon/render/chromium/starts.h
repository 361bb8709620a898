#pragma once

#include <cstdint>
#include <memory>
#include <set>

#include "http/loop.h"

namespace prerenderd::chromium {

// Lets visits start a few at a time, in the order they came. Pages that start together share the cores until
// all of them wait for their data, and then leave the cores idle together. In turns, one page's work fills
// another's wait.
class Starts {
 public:
  using Turn = std::shared_ptr<void>;  // it ends when it is let go
  struct Limits {
    int at_once = 1;
    Clock::duration turn{};  // its page may be waiting for the origin
    Clock::duration wait{};  // it is taken from the page's render.timeout
  };

  explicit Starts(Limits limits) : limits_(limits) {}

  Task<Turn> take();

 private:
  Limits limits_;
  std::uint64_t asked_ = 0;
  std::uint64_t given_ = 0;
  std::multiset<Clock::time_point> ends_;
  Signal changed_;
};

}  // namespace prerenderd::chromium
