#include "daemon/render/chromium/starts.h"

#include <boost/asio/io_context.hpp>

#include <vector>

#include "scheduler/base/time.h"
#include "support/catch.h"

namespace prerenderd::chromium {
namespace {

struct Line {
  explicit Line(Starts::Limits limits) : starts(limits) {
    for (int visit = 0; visit < 5; ++visit) visits.spawn("visit", start(visit));
  }

  Task<> start(int visit) {
    turns.push_back(co_await starts.take());
    started.push_back(visit);
  }

  // Lets all happen that needs no time to pass.
  void settle() {
    loop.io().restart();
    loop.io().poll();
  }

  Loop loop;
  Starts starts;
  TaskGroup visits{loop};
  std::vector<Starts::Turn> turns;
  std::vector<int> started;
};

TEST_CASE("visits start in the order they came, each when another's turn ends", "[render]") {
  Line line({.at_once = 2, .turn = 24h, .wait = 24h});
  line.settle();
  CHECK(line.started == std::vector{0, 1});
  line.turns.at(1).reset();
  line.settle();
  CHECK(line.started == std::vector{0, 1, 2});
  line.turns.clear();
  line.settle();
  CHECK(line.started == std::vector{0, 1, 2, 3, 4});
}

TEST_CASE("a visit that keeps its turn does not keep others from starting", "[render]") {
  Line line(GENERATE(Starts::Limits{.at_once = 2, .turn = 1ms, .wait = 24h},
                     Starts::Limits{.at_once = 2, .turn = 24h, .wait = 1ms}));
  line.loop.run(line.visits.join());
  CHECK(line.started == std::vector{0, 1, 2, 3, 4});
}

}  // namespace
}  // namespace prerenderd::chromium
