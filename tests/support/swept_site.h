#pragma once

#include <set>
#include <string>
#include <vector>

#include "support/catch.h"
#include "support/postgres.h"
#include "support/series.h"
#include "support/shop.h"
#include "support/wait.h"

namespace prerenderd::test {

inline DaemonOptions sweep_options(Shop& shop, Postgres& postgres, const std::vector<std::string>& more) {
  std::vector<std::string> settings{
      "render.engine=none",   "render.warm_rate=100000",    "serve.wait=0s",
      "probe.interval=200ms", "probe.rate_per_second=5000", "probe.trigger.rate_per_second=1000"};
  settings.insert(settings.end(), more.begin(), more.end());
  return {shop.origin().url(), postgres.url(), settings, shop.rule()};
}

// A shop with a rule, whose every page has been rendered and seeded.
struct SweptSite {
  SweptSite(int products, const std::vector<std::string>& settings)
      : shop(products), daemon(sweep_options(shop, postgres, settings)) {
    render(products);
    daemon.await_metric(kSeeded, products);
  }

  // Leaves no probe of the first renders in flight, and no first pass to resume.
  void restart() {
    daemon.await_metric(kPasses, 1);
    REQUIRE(daemon.stop() == 0);
    daemon.start();
  }

  std::multiset<int> render(std::size_t count) {
    std::multiset<int> rendered;
    REQUIRE(eventually([&] {
      for (const int product : shop.render_due(daemon)) rendered.insert(product);
      return rendered.size() >= count;
    }));
    return rendered;
  }
  void raise_prices(int products) {
    for (int product = 1; product <= products; ++product) shop.set(product, "price", 20);
  }
  // The source at this place in the order of ids stops answering. Gives its path.
  std::string hang_source(int place) {
    const auto found = postgres.connection().query("SELECT url FROM sources ORDER BY id OFFSET $1", {place});
    std::string path = found[0].text(0).substr(shop.origin().url().size());
    shop.origin().set(path, {.body = "{}", .delay = 5min});
    return path;
  }
  void await_passes(int count) const { daemon.await_metric(kPasses, daemon.metric(kPasses) + count); }
  std::string cache(int product) const {
    return daemon.page(shop.page(product)).header("x-prerenderd-cache");
  }

  Postgres postgres;
  Shop shop;
  Daemon daemon;
};

}  // namespace prerenderd::test
