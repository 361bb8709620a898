#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <mutex>
#include <string>

#include "support/daemon.h"
#include "support/origin.h"

namespace prerenderd::test {

// A client-rendered shop whose products a test can change: /p/N reads /api/products/N. All start at price 10.
class Shop {
 public:
  explicit Shop(int products);

  Origin& origin() { return origin_; }
  std::string page(int product) const;
  static int product_of(const std::string& url);
  // A json rule on the price, followed by `more` TOML.
  std::string rule(const std::string& more = "") const;

  void set(int product, const std::string& field, const nlohmann::json& value);
  // Every request fails with this status; 0 mends it.
  void fail_with(int status, http::Headers headers = {});
  // Adds the time to every API answer, and drops its ETag.
  void stamp_answers();
  // What the page shows now.
  std::string text(int product) const;

  // Stands in for the renderer: leases what is due and stores what those pages show. Gives the products.
  std::vector<int> render_due(const Daemon& daemon, int wait_ms = 200) const;

 private:
  Origin::Reply answer(const Origin::Request& request);

  mutable std::mutex mutex_;
  std::map<int, nlohmann::json> products_;
  Origin::Reply failure_{.status = 0};
  bool stamped_ = false;
  Origin origin_;
};

}  // namespace prerenderd::test
