#pragma once

#include "storage/backlog.h"
#include "store.h"

namespace prerenderd::test {

inline constexpr std::array kOneSite{SiteId{}};

inline Fields price(int amount) {
  return {{"price", std::to_string(amount)}};
}

// Page 1, rendered from source 1 at a price of 10, and verified.
struct Watched : Store {
  Watched() {
    add(1);
    render(1, "10", {saw(source(1), price(10))});
    probe(1, price(10));
  }
  std::size_t trigger() { return storage::trigger(db, {{key(1).id}}, false); }
  std::size_t backlog() { return storage::read_backlog(db, kOneSite, 10'000).size(); }
};

}  // namespace prerenderd::test
